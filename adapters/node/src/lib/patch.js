'use strict';
// Changing one copy of the client.

const counter = require('./counter');
const duties = require('./duties');
const gauge = require('./gauge');
const handwritten = require('./handwritten');
const { homeOf, asText, DEFAULT_KEY } = require('./home');
const { familyOf, patchType } = require('./metrics');
const { histogram, summary } = require('./observers');
const { page, ownPage, clusterPage, objects } = require('./page');
const scope = require('./scope');

/** @import { Aggregator, Client, Collector, Registry } from './types' */

/** A push asks its registry for the page before it returns. */
let isPushing = false;

/**
 * @param {Registry} registry
 * @param {Collector} collector
 */
function noteMember(registry, collector) {
  const family = familyOf(collector);
  const home = homeOf(registry);
  if (family) scope.join(family, home);
  else if (home.key === DEFAULT_KEY || home.isInCluster) handwritten.announce();
}

/**
 * @param {Registry} registry
 * @param {(Collector | undefined)[]} collectors
 */
function noteRemoval(registry, collectors) {
  for (const collector of collectors) {
    const family = collector && familyOf(collector);
    if (family) scope.leave(family, homeOf(registry));
  }
}

/**
 * @param {Client} client
 * @param {import('./page').Original} original
 */
function patchRegistry({ Registry }, original) {
  const { prototype, merge } = Registry;
  const { registerMetric, removeSingleMetric, setDefaultLabels, clear } = prototype;

  prototype.metrics = function () {
    return (isPushing ? ownPage : page)(original, this);
  };
  prototype.getMetricsAsJSON = function (aggregator) {
    return objects(original, this, aggregator);
  };
  prototype.registerMetric = function (collector) {
    registerMetric.call(this, collector);
    noteMember(this, collector);
  };
  prototype.removeSingleMetric = function (name) {
    noteRemoval(this, [this.getSingleMetric(name)]);
    homeOf(this).removed.add(name);
    removeSingleMetric.call(this, name);
  };
  prototype.clear = function () {
    noteRemoval(this, this.getMetricsAsArray());
    homeOf(this).defaultLabels = {};
    clear.call(this);
  };
  prototype.setDefaultLabels = function (labels) {
    setDefaultLabels.call(this, labels);
    const home = homeOf(this);
    home.defaultLabels = asText(labels);
    for (const family of home.families) scope.followDefaultLabels(family);
  };
  Registry.merge = function (registries) {
    const merged = merge.call(this, registries);
    homeOf(merged).sources = registries.map(homeOf);
    return merged;
  };
}

/**
 * @param {Client} client
 * @param {import('./page').Original} original
 * @param {Aggregator} aggregator
 * @param {'clusterMetrics' | 'workerMetrics'} method
 */
function patchAggregator(client, original, aggregator, method) {
  const { setRegistries } = aggregator;
  const askWorkers = aggregator.prototype[method];
  aggregator.prototype[method] = async function () {
    const shared = clusterPage(original, new client.Registry(this.contentType), client.register);
    return (await Promise.all([handwritten.linesOf(this, askWorkers), shared])).join('');
  };
  /** @param {Registry[]} registries */
  const answerWith = registries => setRegistries.call(aggregator, registries.map(registry => handwritten.forMessages(original, registry)));
  answerWith([client.register]);
  aggregator.setRegistries = function (given) {
    // The client checks them.
    setRegistries.call(this, given);
    const registries = [given].flat();
    answerWith(registries);
    for (const registry of registries) {
      homeOf(registry).isInCluster = true;
      for (const collector of registry.getMetricsAsArray()) noteMember(registry, collector);
    }
  };
}

/** @param {Client} client */
function patchPushgateway({ Pushgateway: { prototype } }) {
  for (const method of /** @type {const} */ (['push', 'pushAdd'])) {
    const push = prototype[method];
    prototype[method] = function (...args) {
      isPushing = true;
      try {
        return push.apply(this, args);
      } finally {
        isPushing = false;
      }
    };
  }
}

/** @param {Client} client */
function patchClient(client) {
  const { metrics, getMetricsAsJSON } = client.Registry.prototype;
  const original = { metrics, getMetricsAsJSON };
  const home = homeOf(client.register);
  home.takeKey(DEFAULT_KEY);
  home.defaultLabels = asText(client.register._defaultLabels);
  patchType(client.Counter.prototype, 'counter', counter);
  patchType(client.Gauge.prototype, 'gauge', gauge);
  patchType(client.Histogram.prototype, 'histogram', histogram);
  patchType(client.Summary.prototype, 'summary', summary);
  patchRegistry(client, original);
  patchAggregator(client, original, client.AggregatorRegistry, 'clusterMetrics');
  if (client.WorkerRegistry) patchAggregator(client, original, client.WorkerRegistry, 'workerMetrics');
  patchPushgateway(client);
}

duties.start();

module.exports = { patchClient };
