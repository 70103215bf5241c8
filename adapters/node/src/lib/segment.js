'use strict';
// This thread's attachment to the segment.

const path = require('node:path');
const { addon, TYPES, REPLACE } = require('./addon');
const { InstallError } = require('./install-error');
const { log } = require('./log');

const PRELOAD_BY_NAME = /(?<!\S)(-r|--require|--import)(=| +)"?shmetrics(\/register)?"?(?!\S)/g;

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
  // A child in another folder would not find the package by its name, and would fail to start.
  const others = (env.NODE_OPTIONS ?? '').replace(PRELOAD_BY_NAME, '').replace(preload, '');
  env.NODE_OPTIONS = `${preload} ${others.trim()}`.trim();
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

/**
 * Registers a gauge through which workers tell each other something. It returns 0n if that is refused.
 * @param {Omit<import('./addon').Definition, 'type' | 'replace'>} definition
 * @param {string} loss What goes wrong without the gauge.
 */
function registerOwnGauge(definition, loss) {
  try {
    return addon.register({ ...definition, type: TYPES.gauge, replace: REPLACE });
  } catch (error) {
    log(`${loss}: ${/** @type {Error} */ (error).message}`);
    return 0n;
  }
}

module.exports = { attach, forwardLog, registerOwnGauge };
