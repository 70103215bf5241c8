'use strict';
// How a metric of the client's is stored in the segment.

const { TYPES, MODES } = require('./addon');

/** @import { Metric, Type } from './types' */

/**
 * Gauges that the client adds up or omits, although their names say that a sum means nothing.
 * collectDefaultMetrics can put a prefix before a name.
 * @type {[RegExp, string][]}
 */
const AGGREGATORS_BY_NAME = [
  [/process_start_time_seconds$/, 'min'],
  // An alert divides one by the other, and must see the worker that is nearest to its limit.
  [/process_(open|max)_fds$/, 'max'],
  [/_info$|_timestamp_seconds$|^up$/, 'max'],
];

/** The default metrics that every thread of a process reads alike. */
const PROCESS_WIDE = /process_(cpu_(user_|system_)?seconds_total|(resident_memory|virtual_memory|heap)_bytes)$/;

/**
 * @param {Metric} metric
 * @param {Type} type
 */
function aggregatorOf(metric, type) {
  const given = metric.aggregator ?? 'sum';
  const [, byName] = (type === 'gauge' && AGGREGATORS_BY_NAME.find(([pattern]) => pattern.test(metric.name))) || [];
  const isClientsChoice = given === 'sum' || (given === 'omit' && byName === 'min');
  return byName && isClientsChoice ? byName : given;
}

/** Returns a counter's name in OpenMetrics. @param {string} name */
function withTotal(name) {
  return name.endsWith('_total') ? name : `${name}_total`;
}

class Definition {
  /**
   * @param {Metric} metric
   * @param {Type} type
   */
  constructor(metric, type) {
    this.name = metric.name;
    /** Its name in the segment, unless another metric has that. OpenMetrics gives exemplars only to a counter with the suffix. */
    this.wantedName = type === 'counter' && metric.enableExemplars ? withTotal(metric.name) : metric.name;
    this.type = type;
    this.labelNames = [...new Set(metric.labelNames)];
    this.aggregator = aggregatorOf(metric, type);
    /** Only a gauge's shares can be combined in another way than by adding. @type {Type} */
    this.storedType = type === 'counter' && this.aggregator !== 'sum' ? 'gauge' : type;
    this.isProcessWide = PROCESS_WIDE.test(metric.name);
    const buckets = type === 'histogram' && Array.isArray(metric.buckets) ? metric.buckets.map(Number) : [];
    this.bounds = [...new Set(buckets)].filter(bound => bound !== Infinity).sort((a, b) => a - b);
  }

  /**
   * Returns what the library needs, but for the names. It throws if the aggregator is unknown.
   * @param {Metric} metric
   */
  settings(metric) {
    const common = { type: TYPES[this.storedType], help: String(metric.help), bounds: Float64Array.from(this.bounds) };
    if (this.storedType === 'gauge') {
      if (!Object.hasOwn(MODES, this.aggregator)) throw new Error(`${this.name} has the unknown aggregator ${this.aggregator}`);
      return { ...common, mode: MODES[/** @type {keyof typeof MODES} */ (this.aggregator)], hasShares: true };
    }
    if (this.type !== 'summary') return common;
    const maxAge = Number(metric.maxAgeSeconds) || 0;
    const ageBuckets = Number(metric.ageBuckets) || 0;
    const ttl = metric.pruneAgedBuckets && ageBuckets > 0 ? maxAge : 0;
    return { ...common, quantiles: Float64Array.from(metric.percentiles ?? []), maxAge, ageBuckets, ttl };
  }
}

module.exports = { Definition, withTotal };
