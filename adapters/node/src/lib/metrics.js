'use strict';
// What the four types of metric have in common.

const activity = require('./activity');
const { restate } = require('./collect');
const { collectData } = require('./data');
const { Family } = require('./family');
const { InstallError } = require('./install-error');
const { holdPeaks } = require('./lag');
const scope = require('./scope');
const { askClient } = require('./twin');

/** @import { Series } from './series' */
/** @import { Labels, Methods, Metric, Type } from './types' */

const FAMILY = Symbol('shmetrics');
/** The client allows so many characters in an exemplar's labels. */
const MAX_EXEMPLAR_LENGTH = 128;
const EXEMPLAR_TOO_LONG = 'Label set size must be smaller than 128 UTF-8 chars';

/** @typedef {Metric & {[FAMILY]: Family}} Patched */

/**
 * Returns undefined for an application's own collector.
 * @param {object} collector
 * @returns {Family | undefined}
 */
function familyOf(collector) {
  return /** @type {Patched} */ (collector)[FAMILY];
}

/**
 * Is familyOf, but takes a metric whose get() the application has replaced for one of its own collectors.
 * @param {import('./types').Collector} collector
 */
function unchangedFamilyOf(collector) {
  return collector.get === get ? familyOf(collector) : undefined;
}

/** @this {Patched} */
function get() {
  scope.noteRead(this[FAMILY], false);
  return collectData(this[FAMILY]);
}

/**
 * @param {unknown} value
 * @returns {value is Labels}
 */
function isObject(value) {
  return typeof value === 'object' && value !== null;
}

/**
 * @param {Family} family
 * @param {Labels} labels
 */
function hasOnlyKnown({ definition }, labels) {
  for (const name in labels) {
    if (!definition.labelNames.includes(name)) return false;
  }
  return true;
}

/**
 * Returns a series that is ready for an update.
 * @param {Family} family
 * @param {Series} series
 */
function ready(family, series) {
  if (series.slot >= 0) return series;
  scope.noteUpdate(family);
  return family.show(series);
}

/**
 * Returns the labels that labels() or remove() is given. It throws as the client's method does.
 * @param {Family} family
 * @param {string} method
 * @param {unknown[]} args
 * @returns {Labels}
 */
function labelsOfArguments(family, method, args) {
  const { labelNames } = family.metric;
  if (typeof args[0] !== 'object') {
    if (args.length !== labelNames.length) askClient(family, method, ...args);
    return Object.fromEntries(labelNames.map((name, i) => [name, args[i]]));
  }
  const labels = /** @type {Labels | null} */ (args[0]) ?? {};
  if (!hasOnlyKnown(family, labels)) askClient(family, method, ...args);
  return labels;
}

/**
 * Makes what labels() returns, if the cache has not kept that.
 * @param {Family} family
 * @param {unknown[]} args
 * @param {(family: Family, labels: Labels, series: Series) => object} newChild
 */
function addChild(family, args, newChild) {
  const { cache } = family;
  const labels = labelsOfArguments(family, 'labels', args);
  if (typeof args[0] === 'object') return newChild(family, labels, cache.find(labels) ?? cache.add(labels));
  const series = cache.get(labels);
  const child = newChild(family, labels, series);
  cache.addChild(series, args, child);
  return child;
}

/**
 * Returns the method labels().
 * @param {Parameters<typeof addChild>[2]} newChild
 */
function labelsMethod(newChild) {
  /**
   * @this {Patched}
   * @param {unknown[]} args
   */
  return function labels(...args) {
    return this[FAMILY].cache.findChild(args) ?? addChild(this[FAMILY], args, newChild);
  };
}

/**
 * Returns the names and the values of an exemplar's labels, or undefined if the client finds them too long.
 * @param {Labels} labelSet
 * @returns {[string[], string[]] | undefined}
 */
function exemplarTexts(labelSet) {
  const names = Object.keys(labelSet);
  const values = names.map(name => `${labelSet[name]}`);
  return names.join('').length + values.join('').length > MAX_EXEMPLAR_LENGTH ? undefined : [names, values];
}

/**
 * Replaces the methods of one of the client's classes.
 * @param {Methods} prototype
 * @param {Type} type
 * @param {object} methods
 */
function patchType(prototype, type, methods) {
  /** @type {Methods} */
  const original = Object.defineProperties({}, Object.getOwnPropertyDescriptors(prototype));

  const common = {
    get,
    ...(type === 'histogram' && { getForPromString: get }),

    /** The client's constructor calls this before anything else. @this {Patched} */
    reset() {
      if (!Object.hasOwn(this, FAMILY)) {
        original.reset.call(this);
        Object.defineProperty(this, FAMILY, { value: new Family(this, type, original) });
        if (type === 'gauge') holdPeaks(this[FAMILY]);
      } else if (!restate(this[FAMILY])) {
        this[FAMILY].reset(!activity.hasServed());
      }
    },

    /**
     * @this {Patched}
     * @param {unknown[]} args
     */
    remove(...args) {
      this[FAMILY].remove(labelsOfArguments(this[FAMILY], 'remove', args));
    },
  };
  for (const [name, value] of Object.entries({ ...common, ...methods })) {
    Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
  }
  // Only a metric that was made before install() lacks a family of its own.
  Object.defineProperty(prototype, FAMILY, {
    get() {
      throw new InstallError(`the metric ${this.name} was made before install(). Call install() first, or use node --require shmetrics/register.`);
    },
  });
}

module.exports = { FAMILY, familyOf, unchangedFamilyOf, isObject, hasOnlyKnown, ready, addChild, labelsMethod, exemplarTexts, patchType, EXEMPLAR_TOO_LONG };
