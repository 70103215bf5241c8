'use strict';

const { install } = require('./lib/install');
const { InstallError } = require('./lib/install-error');

exports.install = install;
exports.InstallError = InstallError;

// Whoever writes --require shmetrics means the preload, and must not silently get one worker's page.
if (module.parent?.id === 'internal/preload') require('./register');
