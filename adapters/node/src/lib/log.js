'use strict';

const MILLIS_BETWEEN_REPEATS = 10_000;

/** @type {Map<string, number>} */
const lastLogged = new Map();

/** @param {string} line */
function log(line) {
  // A line can quote an application's error, which must not steer a terminal.
  console.error('%s', `shmetrics[${process.pid}]: ${line.replace(/\p{Cc}/gu, ' ')}`);
}

/**
 * Logs a line, unless one with the same reason was logged a moment ago.
 * @param {string} reason
 * @param {string} line
 */
function logSeldom(reason, line) {
  const now = performance.now();
  if (now - (lastLogged.get(reason) ?? -Infinity) >= MILLIS_BETWEEN_REPEATS) {
    lastLogged.set(reason, now);
    log(line);
  }
}

module.exports = { log, logSeldom };
