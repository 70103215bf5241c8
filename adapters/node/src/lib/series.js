'use strict';
// One series of one metric: this thread's own values, and its place in the segment.

const { addon } = require('./addon');

/** @import { Exemplar, Labels, Metric } from './types' */

const { operands, add, set, observe } = addon;

const UNBOUND = -1;
/** How many of a summary's observations a series keeps, chosen evenly among all. */
const MAX_SAMPLES = 512;

/** What one thread has written to a series. */
class OwnValues {
  /** A counter's or a gauge's value, or the sum of the observations. */
  value = 0;
  count = 0;
  /** The client shows a metric without labels from the start, but a 0 that nobody set must not enter a minimum. */
  isWritten = false;
  /** A histogram's count in each bucket, or a summary's samples. @type {number[]} */
  numbers = [];
  /** A counter's exemplar, or each bucket's. @type {Exemplar[] | undefined} */
  exemplars;
  /** A summary of the client's that gets each observation, once its quantiles are wanted. @type {Metric | undefined} */
  digest;

  get hasCounts() {
    return this.value !== 0 || this.count > 0;
  }
}

class Series {
  slot = UNBOUND;
  own = new OwnValues();
  /** Would the client show the series? labels() alone does not make it so. */
  isShown = false;
  /** The cache has forgotten this object, and may have a new one for the series. */
  isRetired = false;
  /** The values that the segment got before a collect() callback reset them. @type {OwnValues | undefined} */
  before;
  /** Some of the own counts have stayed in another of the segment's series, so they cannot be moved as a whole. */
  hasLeftCounts = false;
  /** How many ways of giving the labels lead here. */
  paths = 0;

  /**
   * @param {string} key
   * @param {Labels} labels
   */
  constructor(key, labels) {
    this.key = key;
    this.labels = labels;
  }

  /** @param {number} step */
  add(step) {
    this.own.value += step;
    this.#write(add, step);
  }

  /** Has the library count a step that is not a number. */
  refuse() {
    this.#write(add, NaN);
  }

  /** A thread has its own share of a gauge, so a step is a set too. @param {number} value */
  set(value) {
    this.own.value = value;
    this.#write(set, value);
  }

  /**
   * @param {number} value
   * @param {number[]} bounds
   */
  observeInBucket(value, bounds) {
    this.countInBucket(value, bounds);
    this.#write(observe, value);
  }

  /**
   * Counts in the own values only, and returns the bucket.
   * @param {number} value
   * @param {number[]} bounds
   */
  countInBucket(value, bounds) {
    const { own } = this;
    let bucket = 0;
    while (bucket < bounds.length && value > bounds[bucket]) bucket++;
    if (own.count === 0) own.numbers = Array.from({ length: bounds.length + 1 }, () => 0);
    own.numbers[bucket]++;
    own.count++;
    own.value += value;
    return bucket;
  }

  /** @param {number} value */
  observeInWindow(value) {
    const { own } = this;
    own.count++;
    own.value += value;
    const place = own.count <= MAX_SAMPLES ? own.count - 1 : Math.floor(Math.random() * own.count);
    if (place < MAX_SAMPLES) own.numbers[place] = value;
    this.#write(observe, value);
  }

  /**
   * Gives the segment what the own values have gained since `before`.
   * @param {import('./types').Type} type
   */
  carry(type, before = new OwnValues()) {
    const { own, slot } = this;
    const sum = own.value - before.value;
    if (type === 'gauge') {
      this.#write(set, own.value);
    } else if (type === 'counter') {
      this.#write(add, Math.max(sum, 0));
    } else if (own.count > before.count) {
      const rest = type === 'histogram' ? this.#carryBuckets(before) : this.#carrySamples(before);
      addon.addObservations(slot, 0, 0, sum - rest);
    }
  }

  /** Returns how much that has added to the sum. @param {OwnValues} before */
  #carryBuckets(before) {
    this.own.numbers.forEach((count, bucket) => {
      addon.addObservations(this.slot, bucket, Math.max(count - (before.numbers[bucket] ?? 0), 0), 0);
    });
    return 0;
  }

  /** Returns how much that has added to the sum. The samples stand for all observations. @param {OwnValues} before */
  #carrySamples(before) {
    const { count, numbers: samples } = this.own;
    let sum = 0;
    for (let i = before.count; i < count; i++) {
      sum += samples[i % samples.length];
      this.#write(observe, samples[i % samples.length]);
    }
    return sum;
  }

  /**
   * Takes the own counts out of the segment, so that they can be carried elsewhere. It reports whether that worked.
   * @param {import('./types').Type} type
   */
  takeBack(type) {
    const { own } = this;
    const buckets = Uint32Array.from(type === 'summary' ? [own.count] : own.numbers);
    return !this.hasLeftCounts && !this.before && addon.takeBack(this.slot, own.value, buckets);
  }

  /** Leaves the own counts where they are in the segment, so that a later carry gives it only the rest. */
  leaveCounts() {
    const { own } = this;
    this.before = Object.assign(new OwnValues(), own, { numbers: [...own.numbers] });
    this.hasLeftCounts ||= own.hasCounts;
  }

  unbind() {
    if (this.slot !== UNBOUND) addon.release(this.slot);
    this.slot = UNBOUND;
  }

  /**
   * @param {() => void} update
   * @param {number} value
   */
  #write(update, value) {
    if (this.slot === UNBOUND) return;
    operands[0] = this.slot;
    operands[1] = value;
    update();
  }
}

module.exports = { Series, OwnValues, UNBOUND, MAX_SAMPLES };
