'use strict';
// What this package keeps for one of the client's metrics.

const { addon, REPLACE, KEEP_BOTH } = require('./addon');
const { Cache } = require('./cache');
const { Definition } = require('./definition');
const { log } = require('./log');
const { OwnValues, UNBOUND } = require('./series');

/** @import { Labels, Methods, Metric, Type } from './types' */
/** @import { Series } from './series' */

/** About how many series of shared metrics a thread keeps. */
const MAX_WEIGHT = 131_072;
const BINDS_BETWEEN_WEIGHINGS = 256;

/** The shared metrics, by their names in the segment. @type {Map<string, Family>} */
const sharedFamilies = new Map();
let binds = 0;

function keepCachesBounded() {
  const families = [...sharedFamilies.values()];
  if (families.reduce((sum, family) => sum + family.cache.weight, 0) <= MAX_WEIGHT) return;
  const whole = families.filter(family => !family.isRestating);
  whole.sort((a, b) => b.cache.weight - a.cache.weight)[0]?.forget();
}

class Family {
  /** Its name in the segment, or empty while it counts in this thread alone. */
  storedName = '';
  /** The registries that decide where it is shown, and with which default labels. @type {Set<import('./home').Home>} */
  homes = new Set();
  /** They are stored as labels, since they often differ by worker. @type {Record<string, string>} */
  defaultLabels = {};
  /** Set until it is known whether a private metric lasts. @type {import('./scope').Trial | undefined} */
  trial;
  /** A collect() callback has reset it, and what that writes is kept back until it ends. */
  isRestating = false;
  /** Another thread reports this metric of the whole process. */
  isStandingBy = false;
  /** The cache has dropped series, so the own values are incomplete. */
  hasForgotten = false;
  /** Is null once the library has refused the metric. @type {bigint | null | undefined} */
  #handle;
  #wasRelabelled = false;

  /**
   * @param {Metric} metric
   * @param {Type} type
   * @param {Methods} original The client's own methods.
   */
  constructor(metric, type, original) {
    this.metric = metric;
    this.original = original;
    this.definition = new Definition(metric, type);
    this.cache = new Cache(this.definition.labelNames);
    if (this.definition.labelNames.length === 0) this.cache.add({}).isShown = true;
  }

  get isShared() {
    return this.storedName !== '';
  }

  get isOmitted() {
    return this.definition.aggregator === 'omit';
  }

  /** Registers the metric if need be. Is undefined unless the segment has it. */
  get handle() {
    if (!this.isShared || this.isOmitted) return undefined;
    if (this.#handle === undefined) this.#handle = this.#register();
    return this.#handle ?? undefined;
  }

  /** Is it a gauge without labels that no live worker has set? The client shows that as 0, and the segment not at all. */
  get isUnset() {
    const isPlain = this.#hasShares && this.definition.labelNames.length === 0 && this.cache.findPlain()?.isShown;
    const handle = isPlain && this.handle;
    return Boolean(handle && !addon.read(handle, this.storedValues({})));
  }

  get #hasShares() {
    return this.definition.storedType === 'gauge';
  }

  get #storedLabels() {
    return [...new Set([...this.definition.labelNames, ...Object.keys(this.defaultLabels)])];
  }

  /** @param {Labels} labels */
  storedValues(labels) {
    const defaults = this.defaultLabels;
    return this.#storedLabels.map(name => {
      const fallback = Object.hasOwn(defaults, name) ? defaults[name] : undefined;
      return Object.hasOwn(labels, name) ? `${labels[name] ?? fallback ?? labels[name]}` : (fallback ?? '');
    });
  }

  /**
   * Readies an unbound series for an update. It returns the object that now stands for the series.
   * @param {Series} given
   */
  show(given) {
    if (this.isShared && ++binds % BINDS_BETWEEN_WEIGHINGS === 0) keepCachesBounded();
    const series = given.isRetired ? this.cache.get(given.labels) : given;
    if (!series.isShown) series.own.value = this.#forgottenShare(series);
    series.isShown = true;
    series.own.isWritten = true;
    this.#bind(series);
    if (this.#handle === null) addon.countError();
    return series;
  }

  /** Creates the series of a metric without labels, which a page shows before its first update. */
  declare() {
    if (this.#hasShares || this.definition.labelNames.length > 0) return;
    for (const series of this.cache.all.values()) {
      if (series.isShown) this.#bind(series);
    }
  }

  /**
   * Moves into the segment, with what has been counted so far.
   * @param {string} storedName
   */
  share(storedName) {
    this.storedName = storedName;
    this.isStandingBy = this.definition.isProcessWide && !addon.leadsProcess();
    sharedFamilies.set(storedName, this);
    for (const series of this.#written()) this.#carry(series);
  }

  /** Leaves the segment. The counts stay there, and so are no longer the thread's to carry. */
  unshare() {
    if (this.#hasShares) this.#withdrawAll();
    for (const series of this.cache.all.values()) {
      series.unbind();
      if (!this.#hasShares) series.leaveCounts();
    }
    sharedFamilies.delete(this.storedName);
    this.storedName = '';
    this.#handle = undefined;
  }

  forget() {
    this.cache.keepOnly(() => false);
    this.hasForgotten = true;
  }

  /** @param {Record<string, string>} defaultLabels */
  relabel(defaultLabels) {
    if (JSON.stringify(defaultLabels) === JSON.stringify(this.defaultLabels)) return;
    if (this.#hasShares) this.#withdrawAll();
    this.defaultLabels = defaultLabels;
    this.#wasRelabelled ||= this.#handle !== undefined;
    this.#handle = undefined;
    for (const series of this.cache.all.values()) this.#move(series);
  }

  /**
   * Removes this thread's share of a gauge's series, or any other series for all workers.
   * @param {Labels} labels
   */
  remove(labels) {
    const series = this.cache.get(labels);
    const { handle } = this;
    if (handle && !this.isRestating) (this.#hasShares ? addon.withdraw : addon.delete)(handle, this.storedValues(series.labels));
    this.#hide(series);
    if (!this.isRestating) series.before = undefined;
  }

  /** @param {boolean} isNewWorker One that only clears its empty metrics must not end the others' counts. */
  reset(isNewWorker) {
    if (this.#hasShares) {
      this.#withdrawAll();
    } else if (!isNewWorker || this.hasForgotten || this.#written().length > 0) {
      const { handle } = this;
      if (handle) addon.deleteAll(handle);
    }
    this.hasForgotten = false;
    for (const series of this.cache.all.values()) series.before = undefined;
    this.#startOver();
  }

  /** Is reset, for a callback that writes all values anew. Scrapes see the old ones until endRestating. */
  beginRestating() {
    if (!this.isRestating && this.hasForgotten) this.reset(false);
    for (const series of this.isRestating ? [] : this.#written()) series.before = series.own;
    this.isRestating = true;
    this.#startOver();
  }

  endRestating() {
    this.isRestating = false;
    for (const series of this.#written()) this.#carry(series);
    // Any other type keeps `before`: a total that is missing this time must not count again when it comes back.
    const handle = this.#hasShares && this.handle;
    if (!handle) return;
    for (const series of this.cache.all.values()) {
      if (series.before) addon.withdraw(handle, this.storedValues(series.labels));
      series.before = undefined;
    }
  }

  /** Hides every series but those that the client's reset keeps at zero. */
  #startOver() {
    const { type, labelNames } = this.definition;
    const shown = [...this.cache.all.values()].filter(series => series.isShown);
    for (const series of shown) this.#hide(series);
    const kept = type === 'summary' ? shown : type !== 'histogram' && labelNames.length === 0 ? [this.cache.add({})] : [];
    for (const series of kept) {
      series.isShown = true;
      if (!this.#hasShares) this.#bind(series);
    }
  }

  /** @param {Series} series */
  #hide(series) {
    series.unbind();
    series.isShown = false;
    series.own = new OwnValues();
  }

  #written() {
    return [...this.cache.all.values()].filter(({ own }) => own.isWritten || own.hasCounts);
  }

  /** @param {Series} series */
  #carry(series) {
    this.#bind(series);
    if (series.slot === UNBOUND) return;
    series.carry(this.definition.storedType, series.before);
    series.before = undefined;
  }

  /** Moves a series to the present labels, unless the library refuses those. @param {Series} series */
  #move(series) {
    const isMovable = series.slot !== UNBOUND && this.handle && (this.#hasShares || series.takeBack(this.definition.type));
    series.unbind();
    if (isMovable) this.#carry(series);
    else if (this.isShared) series.hasLeftCounts ||= series.own.hasCounts || series.before !== undefined;
  }

  /** @param {Series} series */
  #bind(series) {
    const { handle } = this;
    if (handle && series.slot === UNBOUND && !this.isRestating && !this.isStandingBy) {
      series.slot = addon.bind(handle, this.storedValues(series.labels));
    }
  }

  #withdrawAll() {
    if (!this.#handle) return;
    if (this.hasForgotten) return addon.withdrawAll(this.#handle);
    for (const series of this.cache.all.values()) {
      if (series.slot !== UNBOUND || series.before) addon.withdraw(this.#handle, this.storedValues(series.labels));
    }
  }

  /** @param {Series} series */
  #forgottenShare(series) {
    const handle = this.hasForgotten && this.#hasShares && this.handle;
    return handle ? (addon.read(handle, this.storedValues(series.labels))?.own ?? 0) : 0;
  }

  #register() {
    try {
      const replace = this.#wasRelabelled ? KEEP_BOTH : REPLACE;
      return addon.register({ ...this.definition.settings(this.metric), name: this.storedName, labels: this.#storedLabels, replace });
    } catch (error) {
      log(`A metric is left off the page: ${/** @type {Error} */ (error).message}`);
      return null;
    }
  }
}

module.exports = { Family, sharedFamilies };
