'use strict';

const { addon } = require('./addon');
const { FAMILY, isObject, hasOnlyKnown, ready, addChild, exemplarTexts, EXEMPLAR_TOO_LONG } = require('./metrics');
const { askClient } = require('./twin');

/** @import { Family } from './family' */
/** @import { Patched } from './metrics' */
/** @import { Series } from './series' */
/** @import { Labels } from './types' */

/**
 * @param {unknown} value
 * @returns {value is number}
 */
function isStep(value) {
  return typeof value === 'number' && value >= 0 && value < Infinity;
}

/**
 * @param {Family} family
 * @param {Series} series Ready for an update.
 * @param {number} step
 */
function add(family, series, step) {
  if (family.definition.storedType === 'counter') series.add(step);
  else series.set(series.own.value + step);
}

/**
 * Takes what the cache or isStep does not know. It throws as the client does.
 * @param {Family} family
 * @param {Labels} labels
 * @param {unknown} value
 */
function incSlowly(family, labels, value) {
  if (!isStep(value) || !hasOnlyKnown(family, labels)) askClient(family, 'incWithoutExemplar', labels, value);
  const series = ready(family, family.cache.add(labels));
  const step = Number(value ?? 1);
  // The library counts a NaN as refused, and the own value must not keep it either.
  if (Number.isNaN(step) && series.slot >= 0) series.refuse();
  else add(family, series, step);
}

/**
 * @this {Patched}
 * @param {unknown} labels
 * @param {unknown} value
 */
function incWithoutExemplar(labels, value) {
  const family = this[FAMILY];
  const hasLabels = isObject(labels);
  const given = hasLabels ? value : labels;
  const step = given === undefined ? 1 : given;
  const series = hasLabels ? family.cache.find(labels) : family.cache.findPlain();
  if (series !== undefined && isStep(step)) add(family, ready(family, series), step);
  else incSlowly(family, hasLabels ? labels : {}, step);
}

/**
 * @this {Patched}
 * @param {{labels?: Labels, value?: number, exemplarLabels?: Labels}} [options]
 */
function incWithExemplar({ labels = {}, value = 1, exemplarLabels = {} } = {}) {
  const family = this[FAMILY];
  const texts = exemplarTexts(exemplarLabels);
  if (!texts?.[0].length || !isStep(value) || !isObject(labels) || !hasOnlyKnown(family, labels)) {
    incWithoutExemplar.call(this, labels, value);
    if (!texts) throw new RangeError(EXEMPLAR_TOO_LONG);
    return;
  }
  const series = ready(family, family.cache.find(labels) ?? family.cache.add(labels));
  series.own.exemplars = [{ labelSet: exemplarLabels, value, timestamp: Date.now() / 1000 }];
  if (family.definition.storedType !== 'counter') return add(family, series, value);
  series.own.value += value;
  addon.addWithExemplar(series.slot, value, ...texts);
}

/**
 * @param {Family} family
 * @param {Labels} labels
 * @param {Series} series
 */
function newChild(family, labels, series) {
  return {
    inc: (/** @type {unknown} */ value = 1) => {
      if (!isStep(value)) return incSlowly(family, labels, value);
      series = ready(family, series);
      add(family, series, value);
    },
  };
}

/**
 * @this {Patched}
 * @param {unknown[]} args
 */
function labels(...args) {
  const family = this[FAMILY];
  // The client's child calls whatever inc the counter has, and leaves it to that to refuse a label.
  const isPlain = this.inc === incWithoutExemplar && (!isObject(args[0]) || hasOnlyKnown(family, args[0]));
  if (!isPlain) return family.original.labels.apply(this, args);
  return family.cache.findChild(args) ?? addChild(family, args, newChild);
}

module.exports = { incWithoutExemplar, incWithExemplar, labels };
