'use strict';

const { preload, warnIfNoClient } = require('./lib/install');

preload();
warnIfNoClient();
