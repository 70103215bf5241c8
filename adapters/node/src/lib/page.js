'use strict';
// A registry's page. The helper renders what it can, and the client the rest.

const { collect, collectForScrape } = require('./collect');
const { dataOf, ownData, totalsOfMember } = require('./data');
const { withTotal } = require('./definition');
const { fetchLines, END } = require('./fetch');
const { homeOf, asText, DEFAULT_KEY, CLUSTER_KEY } = require('./home');
const members = require('./members');
const { familyOf, unchangedFamilyOf } = require('./metrics');
const scope = require('./scope');
const scrapes = require('./scrapes');

/** @import { Collector, MetricData, Registry } from './types' */

/** @typedef {Pick<Registry, 'metrics' | 'getMetricsAsJSON'>} Original The client's own methods. */

/** What the default registry's page says about shmetrics itself. */
const OWN_METRICS = ['shmetrics_errors_total'];

/** @param {Registry} registry */
function isOpenMetrics(registry) {
  return registry.contentType.startsWith('application/openmetrics-text');
}

/**
 * Returns the registry with other metrics, for the client's methods to work on.
 * @param {Registry} registry
 * @param {Collector[]} collectors
 * @returns {Registry}
 */
function viewOf(registry, collectors) {
  return Object.assign(Object.create(registry), { getMetricsAsArray: () => collectors });
}

/**
 * The client takes _total off a counter's name for OpenMetrics, so the result must have the collector's name.
 * @param {{name: string, type?: string}} definition
 * @param {() => Promise<MetricData>} read
 * @returns {Collector}
 */
function collectorOf({ name, type }, read) {
  return {
    name,
    type,
    async get() {
      return { ...(await read()), name: this.name };
    },
  };
}

/** @param {members.Member} member */
function memberCollector(member) {
  return collectorOf(member, () => totalsOfMember(member));
}

/**
 * Does the helper print the metric's names and type as the client would?
 * @param {Omit<members.Member, 'registry'>} member
 * @param {boolean} openMetrics
 */
function helperPrints({ name, storedName, type, storedType }, openMetrics) {
  return type === storedType && storedName === (openMetrics && type === 'counter' ? withTotal(name) : name);
}

/**
 * @param {members.Member[]} found
 * @param {string[]} [taken] Names to leave out.
 */
function onePerName(found, taken = []) {
  const byName = new Map(found.map(member => [member.name, member]));
  for (const name of taken) byName.delete(name);
  return [...byName.values()];
}

/** Returns the metrics that the registry has only in other workers. @param {Registry} registry */
function othersOf(registry) {
  const home = homeOf(registry);
  if (!home.key && home.sources.length === 0) return [];
  const names = registry.getMetricsAsArray().map(collector => familyOf(collector)?.definition.name ?? collector.name);
  return onePerName(home.membersAmong(members.list()), names);
}

/**
 * Runs the callbacks of the registry's metrics. All come first, since one may set several metrics.
 * @param {Registry} registry
 * @param {Collector[]} collectors
 * @param {boolean} isPush
 */
async function collectAll(registry, collectors, isPush) {
  const families = collectors.flatMap(collector => unchangedFamilyOf(collector) ?? []);
  for (const family of families) scope.noteRead(family, isPush);
  if (!isPush) homeOf(registry).noteScrape();
  await Promise.all(families.map(isPush ? collect : collectForScrape));
}

/**
 * Runs the callbacks, and returns collectors that the client can read without running them again.
 * @param {Registry} registry
 * @param {Collector[]} collectors
 * @param {boolean} isPush
 */
async function collected(registry, collectors, isPush) {
  await collectAll(registry, collectors, isPush);
  return collectors.map(collector => {
    const family = unchangedFamilyOf(collector);
    return family ? collectorOf(collector, () => (isPush ? ownData : dataOf)(family)) : collector;
  });
}

/**
 * @param {Original} original
 * @param {Registry} registry
 * @param {{names: string[], collectors: Collector[]}} parts For the helper, and for the client.
 */
async function render(original, registry, { names, collectors }) {
  const openMetrics = isOpenMetrics(registry);
  const byClient = () => original.metrics.call(viewOf(registry, collectors));
  if (names.length === 0) return byClient();
  const [lines, rest] = await Promise.all([fetchLines(names, openMetrics), collectors.length > 0 ? byClient() : openMetrics ? END : '']);
  return lines + rest;
}

/**
 * @param {Original} original
 * @param {Registry} registry
 */
async function page(original, registry) {
  const own = registry.getMetricsAsArray();
  await collectAll(registry, own, false);
  const openMetrics = isOpenMetrics(registry);
  const home = homeOf(registry);
  const defaultLabels = JSON.stringify(asText(registry._defaultLabels));
  const names = home.key === DEFAULT_KEY ? [...OWN_METRICS] : [];
  const collectors = [];
  for (const collector of own) {
    const family = unchangedFamilyOf(collector);
    if (!family) {
      collectors.push(collector);
      continue;
    }
    const { definition, storedName, isShared } = family;
    if (openMetrics && definition.type === 'counter') collector.name = definition.name.replace(/_total$/, '');
    if (isShared && !family.handle) continue;
    family.declare();
    const hasLabels = JSON.stringify(family.defaultLabels) === defaultLabels;
    if (isShared && hasLabels && helperPrints({ ...definition, storedName }, openMetrics) && !family.isUnset) names.push(storedName);
    else collectors.push(collectorOf(definition, () => dataOf(family)));
  }
  const othersHaveLabels = home.key !== '' || defaultLabels === '{}';
  for (const member of othersOf(registry)) {
    if (othersHaveLabels && helperPrints(member, openMetrics)) names.push(member.storedName);
    else collectors.push(memberCollector(member));
  }
  return render(original, registry, { names, collectors });
}

/**
 * Returns the page of this thread's own values.
 * @param {Original} original
 * @param {Registry} registry
 */
async function ownPage(original, registry) {
  const collectors = await collected(registry, registry.getMetricsAsArray(), true);
  return render(original, registry, { names: [], collectors });
}

/**
 * Returns the page of the registries that workers gave to setRegistries, or else of their default ones.
 * @param {Original} original
 * @param {Registry} empty A registry of the wanted format.
 * @param {Registry} defaultRegistry
 */
async function clusterPage(original, empty, defaultRegistry) {
  scope.review();
  const all = members.list();
  const chosen = all.filter(member => member.registry === CLUSTER_KEY);
  if (chosen.length > 0) scrapes.note(CLUSTER_KEY);
  else homeOf(defaultRegistry).noteScrape();
  const found = onePerName(chosen.length > 0 ? chosen : homeOf(defaultRegistry).membersAmong(all));
  const printed = new Set(found.filter(member => helperPrints(member, isOpenMetrics(empty))));
  const names = [...OWN_METRICS, ...[...printed].map(member => member.storedName)];
  return render(original, empty, { names, collectors: found.filter(member => !printed.has(member)).map(memberCollector) });
}

/**
 * @param {Original} original
 * @param {Registry} registry
 * @param {string} [aggregator] Only the metrics that have this one.
 */
async function objects(original, registry, aggregator) {
  const own = await collected(registry, registry.getMetricsAsArray(aggregator), false);
  const others = aggregator === undefined ? othersOf(registry).map(memberCollector) : [];
  const all = await original.getMetricsAsJSON.call(viewOf(registry, [...own, ...others]));
  return all.filter((data, i) => i < own.length || data.values.length > 0);
}

module.exports = { page, ownPage, clusterPage, objects };
