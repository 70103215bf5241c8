'use strict';
// Finding a metric's series by its labels, without building a key.

const { Series } = require('./series');

/** @import { Labels } from './types' */

/** An object can give the same labels in many orders and types. */
const MAX_PATHS = 8;
/** A cache drops its hidden series once they outnumber both this and its shown ones. */
const MIN_HIDDEN = 256;
/** A series weighs one more for so many characters of label values. */
const CHARACTERS_PER_WEIGHT = 256;

/** A step on the way from labels to a series. */
class Branch {
  /** The label that comes next. */
  name = '';
  /** The steps for that label's values. @type {Map<unknown, Branch> | undefined} */
  next;
  /** Where to look if another label comes next. @type {Branch | undefined} */
  other;
  /** The series if no label comes next. @type {Series | undefined} */
  series;
  /** What labels() returns for the values that lead here. @type {object | undefined} */
  child;

  /**
   * @param {string} name
   * @param {unknown} value
   * @returns {Branch}
   */
  grow(name, value) {
    if (this.next && this.name !== name) return (this.other ??= new Branch()).grow(name, value);
    this.name = name;
    this.next ??= new Map();
    const branch = this.next.get(value) ?? new Branch();
    this.next.set(value, branch);
    return branch;
  }
}

/** @param {unknown} value */
function isPrimitive(value) {
  return Object(value) !== value;
}

class Cache {
  /** @type {Map<string, Series>} */
  all = new Map();
  /** What the series take of the thread's bound. */
  weight = 0;
  #byObject = new Branch();
  #byPosition = new Branch();
  #sizeToPrune = MIN_HIDDEN;

  /** @param {string[]} labelNames */
  constructor(labelNames) {
    this.labelNames = labelNames;
  }

  /** Finds the series with no labels, if add has been given that. */
  findPlain() {
    return this.#byObject.series;
  }

  /**
   * Finds only what add has been given, so the names need no check.
   * @param {Labels} labels
   */
  find(labels) {
    /** @type {Branch | undefined} */
    let branch = this.#byObject;
    for (const name in labels) {
      while (branch.name !== name) {
        branch = branch.other;
        if (branch === undefined) return undefined;
      }
      branch = branch.next?.get(labels[name]);
      if (branch === undefined) return undefined;
    }
    return branch.series;
  }

  /** @param {unknown[]} values */
  findChild(values) {
    /** @type {Branch | undefined} */
    let branch = this.#byPosition;
    for (let i = 0; i < values.length; i++) {
      branch = branch.next?.get(values[i]);
      if (branch === undefined) return undefined;
    }
    return branch.child;
  }

  /**
   * Finds or makes a series. A label that is missing, undefined or empty is the same.
   * @param {Labels} given
   */
  get(given) {
    /** @type {Labels} */
    const labels = {};
    for (const name in given) labels[name] = isPrimitive(given[name]) ? given[name] : `${given[name]}`;
    const key = JSON.stringify(this.labelNames.map(name => (Object.hasOwn(labels, name) && labels[name] !== undefined ? `${labels[name]}` : '')));
    let series = this.all.get(key);
    if (!series) {
      if (this.all.size >= this.#sizeToPrune) this.#prune();
      series = new Series(key, labels);
      this.#keep(series);
    } else if (!series.isShown && !series.before) {
      series.labels = labels;
    }
    return series;
  }

  /**
   * Is get, and lets find succeed from now on.
   * @param {Labels} labels
   */
  add(labels) {
    const series = this.get(labels);
    /** @type {[string, unknown][]} */
    const steps = [];
    for (const name in labels) steps.push([name, labels[name]]);
    const end = this.#pathTo(series, this.#byObject, steps);
    if (end) end.series = series;
    return series;
  }

  /**
   * Lets findChild succeed from now on.
   * @param {Series} series
   * @param {unknown[]} values
   * @param {object} child
   */
  addChild(series, values, child) {
    const end = this.#pathTo(series, this.#byPosition, values.map(value => ['', value]));
    if (end) end.child = child;
  }

  /** @param {(series: Series) => boolean} isKept */
  keepOnly(isKept) {
    const earlier = this.all;
    this.all = new Map();
    this.weight = 0;
    this.#byObject = new Branch();
    this.#byPosition = new Branch();
    for (const series of earlier.values()) {
      series.paths = 0;
      if (isKept(series)) {
        this.#keep(series);
      } else {
        series.unbind();
        series.isRetired = true;
      }
    }
  }

  /** @param {Series} series */
  #keep(series) {
    this.all.set(series.key, series);
    this.weight += 1 + Math.floor(series.key.length / CHARACTERS_PER_WEIGHT);
  }

  #prune() {
    const isUsed = (/** @type {Series} */ series) => series.isShown || series.before !== undefined;
    const used = [...this.all.values()].filter(isUsed).length;
    if (2 * used <= this.all.size) this.keepOnly(isUsed);
    this.#sizeToPrune = Math.max(2 * used, this.all.size + MIN_HIDDEN);
  }

  /**
   * Returns the end of a path, unless that is not worth keeping.
   * @param {Series} series
   * @param {Branch} root
   * @param {[string, unknown][]} steps
   */
  #pathTo(series, root, steps) {
    // An object can change its text, and no two are the same key.
    if (series.paths === MAX_PATHS || !steps.every(([, value]) => isPrimitive(value))) return undefined;
    const end = steps.reduce((branch, [name, value]) => branch.grow(name, value), root);
    if (!end.series) series.paths++;
    return end;
  }
}

module.exports = { Cache };
