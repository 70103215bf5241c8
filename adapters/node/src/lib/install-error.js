'use strict';

class InstallError extends Error {
  /** @param {string} cause */
  constructor(cause) {
    super(`shmetrics cannot start: ${cause}`);
    this.name = 'InstallError';
  }
}

module.exports = { InstallError };
