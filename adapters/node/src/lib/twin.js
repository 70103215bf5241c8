'use strict';
// A twin is a metric with another's settings and no values, for the client's own methods to work on.

/** @import { Family } from './family' */
/** @import { Metric } from './types' */
/** @import { Series } from './series' */

/**
 * @param {Family} family
 * @returns {Metric}
 */
function twinOf({ metric }) {
  const LabelMap = /** @type {(new (labelNames: string[]) => object) | undefined} */ (metric.store?.constructor);
  const values = LabelMap ? { store: new LabelMap(metric.labelNames) } : { hashMap: {} };
  return Object.assign(Object.create(metric), values, { collect: undefined });
}

/**
 * Throws what the client would throw for a call. Otherwise it returns the twin that took the call.
 * @param {Family} family
 * @param {string} method
 * @param {unknown[]} args
 */
function askClient(family, method, ...args) {
  const twin = twinOf(family);
  family.original[method].apply(twin, args);
  return twin;
}

/**
 * Returns the client's summary of one series' observations. From now on it must be given each.
 * @param {Family} family
 * @param {Series} series
 */
function digestOf(family, { own }) {
  if (!own.digest) {
    own.digest = twinOf(family);
    for (const sample of own.numbers) family.original.observe.call(own.digest, {}, sample);
  }
  return own.digest;
}

module.exports = { askClient, digestOf };
