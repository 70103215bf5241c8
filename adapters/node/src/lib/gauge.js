'use strict';

const { FAMILY, isObject, hasOnlyKnown, ready, labelsMethod } = require('./metrics');
const { askClient } = require('./twin');

/** @import { Family } from './family' */
/** @import { Patched } from './metrics' */
/** @import { Labels } from './types' */

/**
 * Returns the series, ready for an update. It throws as the client does for an unknown label.
 * @param {Family} family
 * @param {unknown} given
 */
function seriesOf(family, given) {
  const known = isObject(given) ? family.cache.find(given) : family.cache.findPlain();
  if (known !== undefined) return ready(family, known);
  const labels = isObject(given) ? given : {};
  if (!hasOnlyKnown(family, labels)) askClient(family, 'set', labels, 0);
  return ready(family, family.cache.add(labels));
}

/**
 * Returns what the client makes of a value that is no number, unless it throws.
 * @param {Family} family
 * @param {string} method
 * @param {unknown} value
 */
function asClientReads(family, method, value) {
  return /** @type {number} */ (family.original._getValue.call(askClient(family, method, {}, value)));
}

/**
 * @param {'inc' | 'dec'} method
 * @param {number} sign
 */
function stepMethod(method, sign) {
  /**
   * @this {Patched}
   * @param {unknown} labels
   * @param {unknown} value
   */
  return function (labels, value) {
    const family = this[FAMILY];
    const given = isObject(labels) ? value : labels;
    const step = given === undefined ? sign : typeof given === 'number' ? sign * given : asClientReads(family, method, given);
    const series = seriesOf(family, labels);
    series.set(series.own.value + step);
  };
}

/**
 * @this {Patched}
 * @param {unknown} labels
 * @param {unknown} value
 */
function set(labels, value) {
  const family = this[FAMILY];
  const given = isObject(labels) ? value : labels;
  const number = typeof given === 'number' ? given : asClientReads(family, 'set', given);
  seriesOf(family, labels).set(number);
}

/**
 * @this {Patched}
 * @param {Labels} [labels]
 */
function _getValue(labels) {
  return this[FAMILY].cache.get(labels ?? {}).own.value;
}

module.exports = {
  set,
  inc: stepMethod('inc', 1),
  dec: stepMethod('dec', -1),
  _getValue,
  // The client's child calls the methods above.
  labels: labelsMethod((family, labels) => /** @type {object} */ (family.original.labels.call(family.metric, labels))),
};
