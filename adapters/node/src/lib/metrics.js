'use strict';
// What the four types of metric have in common.

const activity = require('./activity');
const { restate } = require('./collect');
const { collectData } = require('./data');
const { Family } = require('./family');
const { InstallError } = require('./install-error');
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
 * Returns the series that labels() or remove() names. It throws as the client's method does.
 * @param {Family} family
 * @param {string} method
 * @param {unknown[]} args
 */
function seriesOfArguments(family, method, args) {
  const { cache, definition } = family;
  if (typeof args[0] !== 'object') {
    if (args.length !== definition.labelNames.length) askClient(family, method, ...args);
    return cache.addByPosition(args);
  }
  const labels = /** @type {Labels | null} */ (args[0]) ?? {};
  const known = cache.find(labels);
  if (known) return known;
  if (!hasOnlyKnown(family, labels)) askClient(family, method, ...args);
  return cache.add(labels);
}

/**
 * Returns the method labels(), which makes each series' child once.
 * @param {(family: Family, series: Series) => object} newChild
 */
function labelsMethod(newChild) {
  /**
   * @this {Patched}
   * @param {unknown[]} args
   */
  return function labels(...args) {
    const family = this[FAMILY];
    const series = family.cache.findByPosition(args) ?? seriesOfArguments(family, 'labels', args);
    return (series.child ??= newChild(family, series));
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

  /** @this {Patched} */
  function get() {
    scope.noteRead(this[FAMILY], false);
    return collectData(this[FAMILY]);
  }

  const common = {
    get,
    ...(type === 'histogram' && { getForPromString: get }),

    /** The client's constructor calls this before anything else. @this {Patched} */
    reset() {
      if (!Object.hasOwn(this, FAMILY)) {
        original.reset.call(this);
        Object.defineProperty(this, FAMILY, { value: new Family(this, type, original) });
      } else if (!restate(this[FAMILY])) {
        this[FAMILY].reset(activity.isStartUp());
      }
    },

    /**
     * @this {Patched}
     * @param {unknown[]} args
     */
    remove(...args) {
      this[FAMILY].remove(seriesOfArguments(this[FAMILY], 'remove', args).labels);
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

module.exports = { FAMILY, familyOf, isObject, hasOnlyKnown, ready, labelsMethod, exemplarTexts, patchType, EXEMPLAR_TOO_LONG };
