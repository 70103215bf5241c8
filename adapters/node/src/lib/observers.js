'use strict';
// Histograms and summaries.

const { addon } = require('./addon');
const { FAMILY, isObject, hasOnlyKnown, ready, labelsMethod, exemplarTexts, EXEMPLAR_TOO_LONG } = require('./metrics');
const { MAX_SAMPLES } = require('./series');
const { askClient, digestOf } = require('./twin');

/** @import { Family } from './family' */
/** @import { Patched } from './metrics' */
/** @import { Series } from './series' */
/** @import { Labels } from './types' */

/** @typedef {(family: Family, series: Series, value: number) => void} Observer */

/** @type {Observer} */
function observeInBucket(family, series, value) {
  series.observeInBucket(value, family.definition.bounds);
}

/** @type {Observer} */
function observeInWindow(family, series, value) {
  const { own } = series;
  // The client's digest is slow, so it waits until samples would no longer give a job's exact quantiles.
  if (own.digest || (own.count === MAX_SAMPLES && !family.isShared)) family.original.observe.call(digestOf(family, series), {}, value);
  series.observeInWindow(value);
}

/**
 * @param {unknown} value
 * @returns {value is number}
 */
function isFinite(value) {
  return Number.isFinite(value);
}

/**
 * Takes what the cache or isFinite does not know. It throws as the client does.
 * @param {Family} family
 * @param {unknown} first
 * @param {unknown} second
 * @returns {[Series, number]}
 */
function readArguments(family, first, second) {
  const isSummary = family.definition.type === 'summary';
  const labels = isObject(first) ? first : {};
  const takesSecond = isObject(first) || (!first && first !== 0) || (isSummary && second !== undefined);
  const value = takesSecond ? second : first;
  if (!isFinite(value) || !hasOnlyKnown(family, labels)) askClient(family, isSummary ? 'observe' : 'observeWithoutExemplar', first, second);
  return [ready(family, family.cache.add(labels)), Number(value)];
}

/**
 * @this {Patched}
 * @param {unknown} labels
 * @param {unknown} value
 */
function observeWithoutExemplar(labels, value) {
  const family = this[FAMILY];
  const hasLabels = isObject(labels);
  const number = hasLabels ? value : labels;
  const series = hasLabels ? family.cache.find(labels) : family.cache.findPlain();
  if (series !== undefined && isFinite(number)) observeInBucket(family, ready(family, series), number);
  else observeInBucket(family, ...readArguments(family, labels, value));
}

/**
 * @this {Patched}
 * @param {{labels?: Labels, value?: number, exemplarLabels?: Labels}} [options]
 */
function observeWithExemplar({ labels = {}, value, exemplarLabels = {} } = {}) {
  const family = this[FAMILY];
  const texts = exemplarTexts(exemplarLabels);
  if (!texts?.[0].length) {
    observeWithoutExemplar.call(this, labels, value);
    if (!texts) throw new RangeError(EXEMPLAR_TOO_LONG);
    return;
  }
  const known = isObject(labels) && family.cache.find(labels);
  const [series, number] = known && isFinite(value) ? [ready(family, known), value] : readArguments(family, labels, value);
  const bucket = series.countInBucket(number, family.definition.bounds);
  (series.own.exemplars ??= [])[bucket] = { labelSet: exemplarLabels, value: number, timestamp: Date.now() / 1000 };
  addon.observeWithExemplar(series.slot, number, ...texts);
}

/**
 * Each worker calls this as it starts, so it ends a count only if this thread has a part in it.
 * @this {Patched}
 * @param {Labels} labels
 */
function zero(labels) {
  const family = this[FAMILY];
  if (!isObject(labels) || !hasOnlyKnown(family, labels)) askClient(family, 'zero', labels);
  if (family.cache.get(labels).own.count > 0) family.remove(labels);
  addon.revive(ready(family, family.cache.get(labels)).slot);
}

/**
 * @this {Patched}
 * @param {unknown} labels
 * @param {unknown} value
 */
function observe(labels, value) {
  const family = this[FAMILY];
  const hasLabels = isObject(labels);
  const number = hasLabels || value !== undefined ? value : labels;
  const series = hasLabels ? family.cache.find(labels) : family.cache.findPlain();
  if (series !== undefined && isFinite(number)) observeInWindow(family, ready(family, series), number);
  else observeInWindow(family, ...readArguments(family, labels, value));
}

/** @param {Observer} observer */
function labelsOf(observer) {
  return labelsMethod((family, labels, series) => ({
    observe: (/** @type {unknown} */ value) => {
      if (!isFinite(value)) return observer(family, ...readArguments(family, labels, value));
      series = ready(family, series);
      observer(family, series, value);
    },
    startTimer: () => family.metric.startTimer(labels),
  }));
}

module.exports = {
  histogram: { observeWithoutExemplar, observeWithExemplar, zero, labels: labelsOf(observeInBucket) },
  summary: { observe, labels: labelsOf(observeInWindow) },
};
