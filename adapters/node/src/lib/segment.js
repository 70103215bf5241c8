'use strict';
// This thread's attachment to the segment.

const path = require('node:path');
const { addon } = require('./addon');
const { InstallError } = require('./install-error');
const { log } = require('./log');

/** The paths as given and as opened. @type {string[]} */
let attached = [];

/** All the processes of a server are one program, named by its script. PM2's command line is the same for every application. */
function programName() {
  const { SHMETRICS_PROGRAM, pm_exec_path: scriptUnderPM2 } = process.env;
  return SHMETRICS_PROGRAM?.trim() || `node ${path.basename(scriptUnderPM2 ?? process.argv[1] ?? '')}`;
}

/**
 * Makes the processes that this one starts share the segment.
 * @param {string} segment
 * @param {string} program
 */
function passOn(segment, program) {
  const { env } = process;
  const preload = `--require "${path.join(__dirname, 'inherited.js').replace(/["\\]/g, '\\$&')}"`;
  env.SHMETRICS_SEGMENT = segment;
  env.SHMETRICS_PROGRAM = program;
  if (!env.NODE_OPTIONS?.includes(preload)) env.NODE_OPTIONS = `${preload} ${env.NODE_OPTIONS ?? ''}`.trim();
}

/** @param {string} [given] */
function attach(given) {
  if (attached.length > 0) {
    if (given && !attached.includes(given) && !attached.includes(path.resolve(given))) {
      throw new InstallError(`this thread counts into ${attached[1]} already, and cannot change to ${given}.`);
    }
    return;
  }
  const wanted = given || process.env.SHMETRICS_SEGMENT?.trim() || '';
  const program = programName();
  try {
    attached = [wanted, addon.open(wanted, program)];
  } catch (error) {
    throw new InstallError(/** @type {Error} */ (error).message);
  }
  passOn(attached[1], program);
  forwardLog();
}

/** The library keeps its lines, since PM2 captures only what goes through process.stderr. */
function forwardLog() {
  for (let line = addon.takeLog(); line !== undefined; line = addon.takeLog()) log(line);
}

module.exports = { attach, forwardLog };
