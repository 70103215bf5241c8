'use strict';
// The functions of addon/, and the constants of shmetrics.h.

const path = require('node:path');
const { InstallError } = require('./install-error');

/**
 * @typedef {object} Definition
 * @property {number} type
 * @property {string} name
 * @property {string} help
 * @property {string[]} labels
 * @property {number} replace
 * @property {number} [mode]
 * @property {boolean} [hasShares] The thread's shares are withdrawn when it ends.
 * @property {Float64Array} [bounds]
 * @property {Float64Array} [quantiles]
 * @property {number} [maxAge]
 * @property {number} [ageBuckets]
 * @property {number} [ttl]
 */

/**
 * A bigint is a metric, and a slot is a bound series.
 * @typedef {object} Addon
 * @property {(path: string, program: string) => string} open Comes first, and returns the absolute path.
 * @property {() => void} keepUp
 * @property {() => string | undefined} takeLog
 * @property {() => void} countError
 * @property {() => boolean} leadsProcess Is true in one thread at a time: the first that asks, until it ends.
 * @property {() => boolean} hasHadThreads Has a second thread of this process opened a segment?
 * @property {(definition: Definition) => bigint} register
 * @property {(metric: bigint, values: string[]) => void} delete
 * @property {(metric: bigint) => void} deleteAll
 * @property {(metric: bigint, values: string[]) => void} withdraw
 * @property {(metric: bigint) => void} withdrawAll
 * @property {(metric: bigint) => string[]} list Gives each series' label values in turn.
 * @property {(metric: bigint, values: string[]) => {value: number, own: number} | undefined} read
 * @property {(metric: bigint, values: string[]) => number} bind
 * @property {(slot: number) => void} release
 * @property {(slot: number) => void} revive
 * @property {Float64Array} operands The slot and the value for add, set and observe.
 * @property {() => void} add
 * @property {() => void} set
 * @property {() => void} observe
 * @property {(slot: number, bucket: number, count: number, sum: number) => void} addObservations
 * @property {(slot: number, value: number, buckets: Uint32Array) => boolean} takeBack
 * @property {(slot: number, value: number, names: string[], values: string[]) => void} addWithExemplar
 * @property {(slot: number, value: number, names: string[], values: string[]) => void} observeWithExemplar
 * @property {(names: string[], openMetrics: boolean) => Promise<string>} page
 */

/** @returns {Addon} */
function load() {
  try {
    return require(path.join(__dirname, '../shmetrics.node'));
  } catch (error) {
    throw new InstallError(`its addon does not load. Install the tarball for this machine, and keep shmetrics out of bundles. ${error}`);
  }
}

const TYPES = { counter: 1, gauge: 2, histogram: 3, summary: 4 };
const MODES = { max: 2, min: 3, first: 12, average: 13, sum: 14 };
const REPLACE = 1;
const KEEP_BOTH = 2;

module.exports = { addon: load(), TYPES, MODES, REPLACE, KEEP_BOTH };
