'use strict';
// A metric's values as the client's get() returns them: this thread's own, or all workers' totals.

const { collect } = require('./collect');
const { fetchSamples } = require('./fetch');
const { logSeldom } = require('./log');
const { digestOf } = require('./twin');

/** @import { Family } from './family' */
/** @import { Member } from './members' */
/** @import { Series } from './series' */
/** @import { MetricData, Sample } from './types' */

/** Whoever gathers each worker's totals and gives them to AggregatorRegistry.aggregate must not get them added up. */
const AGGREGATOR_OF_TOTALS = 'first';

/**
 * @param {Family} family
 * @param {Series} series
 * @returns {Sample[]}
 */
function ownBuckets({ metric, definition }, { own, labels }) {
  let count = 0;
  return [...definition.bounds, '+Inf'].map((le, i) => {
    count += own.numbers[i] ?? 0;
    return { labels: { le, ...labels }, value: count, metricName: `${metric.name}_bucket`, exemplar: own.exemplars?.[i] ?? null };
  });
}

/**
 * Returns undefined for a series that the client has pruned.
 * @param {Family} family
 * @param {Series} series
 */
async function ownQuantiles(family, series) {
  const { values } = /** @type {MetricData} */ (await family.original.get.call(digestOf(family, series)));
  if (values.length === 0 && family.metric.pruneAgedBuckets) return undefined;
  return (family.metric.percentiles ?? []).map((quantile, i) => ({ labels: { quantile, ...series.labels }, value: values[i]?.value ?? 0 }));
}

/**
 * @param {Family} family
 * @returns {Promise<Sample[]>}
 */
async function ownSamples(family) {
  const { type } = family.definition;
  const { name } = family.metric;
  const samples = [];
  for (const series of [...family.cache.all.values()]) {
    const { own, labels, isShown } = series;
    if (!isShown) continue;
    if (type === 'counter' || type === 'gauge') {
      samples.push({ value: own.value, labels, ...(own.exemplars && { exemplar: own.exemplars[0] }) });
      continue;
    }
    const spread = type === 'histogram' ? ownBuckets(family, series) : await ownQuantiles(family, series);
    if (!spread) continue;
    samples.push(...spread, { labels, value: own.value, metricName: `${name}_sum` }, { labels, value: own.count, metricName: `${name}_count` });
  }
  return samples;
}

/**
 * @param {Family} family
 * @returns {Promise<MetricData>}
 */
async function ownData(family) {
  const { name, help, aggregator } = family.metric;
  if (family.hasForgotten && family.isShared) {
    logSeldom('push', `${name} has more series than a worker keeps, so all workers' totals are pushed.`);
    return totals(family);
  }
  return { name, help, type: family.definition.type, values: await ownSamples(family), aggregator };
}

/**
 * Returns the totals of a metric that this thread may not have.
 * @param {Pick<Member, 'name' | 'storedName' | 'type'>} member
 * @returns {Promise<MetricData>}
 */
async function totalsOfMember({ name, storedName, type }) {
  const { help, samples } = await fetchSamples(storedName);
  const spreadLabel = type === 'histogram' ? 'le' : type === 'summary' ? 'quantile' : '';
  const values = samples.map(({ metricName = '', ...rest }) => {
    const sample = { ...rest, labels: { ...rest.labels } };
    const bound = sample.labels[spreadLabel];
    if (bound !== undefined && bound !== '+Inf') sample.labels[spreadLabel] = Number(bound);
    return metricName === storedName ? sample : { ...sample, metricName: name + metricName.slice(storedName.length) };
  });
  return { name, help, type, values, aggregator: AGGREGATOR_OF_TOTALS };
}

/**
 * @param {Family} family
 * @returns {Promise<MetricData>}
 */
async function totals(family) {
  const { name, help } = family.metric;
  const { type, labelNames } = family.definition;
  if (!family.handle) return { name, help, type, values: [], aggregator: AGGREGATOR_OF_TOTALS };
  family.declare();
  const data = await totalsOfMember({ name, type, storedName: family.storedName });
  // A registry adds its default labels itself. Those that differ by worker must stay.
  for (const [label, value] of Object.entries(family.defaultLabels)) {
    if (labelNames.includes(label) || !data.values.every(sample => sample.labels[label] === value)) continue;
    for (const sample of data.values) delete sample.labels[label];
  }
  if (data.values.length === 0 && family.isUnset) data.values.push({ value: 0, labels: {} });
  return { ...data, help };
}

/**
 * Returns what a page shows of a metric whose callback has run.
 * @param {Family} family
 */
function dataOf(family) {
  return family.isShared && !family.isOmitted ? totals(family) : ownData(family);
}

/** @param {Family} family */
async function collectData(family) {
  await collect(family);
  return dataOf(family);
}

module.exports = { collectData, dataOf, ownData, totalsOfMember };
