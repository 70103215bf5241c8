'use strict';

const { install } = require('./lib/install');
const { InstallError } = require('./lib/install-error');

exports.install = install;
exports.InstallError = InstallError;
