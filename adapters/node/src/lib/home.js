'use strict';
// What this package keeps for one of the client's registries.

const members = require('./members');
const scrapes = require('./scrapes');

/** @import { Family } from './family' */
/** @import { Labels, Registry } from './types' */

/** The keys of the first client's default registry, and of the registries that were given to setRegistries. */
const DEFAULT_KEY = '(default)';
const CLUSTER_KEY = '(cluster)';
/** How many registries of a thread can have one key, or metrics of one name. */
const MAX_NAMESAKES = 16;

/** @type {WeakMap<Registry, Home>} */
const homes = new WeakMap();
/** @type {Set<string>} */
const keysInUse = new Set();

/** Yields the names for several things that all want one name. @param {string} name */
function* numbered(name) {
  yield name;
  for (let n = 2; n <= MAX_NAMESAKES; n++) yield `${name}:${n}`;
}

/** @param {Labels} labels */
function asText(labels) {
  return Object.fromEntries(Object.entries(labels ?? {}).map(([name, value]) => [name, `${value}`]));
}

class Home {
  /** What all workers call the registry: for a private one, the name of its first shared metric. Empty until it has one. */
  key = '';
  isInCluster = false;
  /** The registries that Registry.merge made it from. @type {Home[]} */
  sources = [];
  /** @type {Set<Family>} */
  families = new Set();
  /** The names that this thread has taken out of it. @type {Set<string>} */
  removed = new Set();
  /** @type {Record<string, string>} */
  defaultLabels = {};

  /** The keys under which pages that show its metrics are noted. */
  get scrapeKeys() {
    return [this.key, this.isInCluster ? CLUSTER_KEY : ''].filter(Boolean);
  }

  /** Tells all workers that its page is being made. */
  noteScrape() {
    if (this.key) scrapes.note(this.key);
    for (const source of this.sources) source.noteScrape();
  }

  /** @param {string} wanted */
  takeKey(wanted) {
    this.key = [...numbered(wanted)].find(key => !keysInUse.has(key)) ?? '';
    keysInUse.add(this.key);
  }

  /** Tells the other workers that the registry has a shared metric. @param {Family} family */
  list(family) {
    const { storedName, definition } = family;
    if (!family.isShared || family.isOmitted) return;
    if (!this.key) this.takeKey(storedName);
    const { name, type, storedType } = definition;
    if (this.key) members.add({ registry: this.key, name, storedName, type, storedType });
    if (this.isInCluster) members.add({ registry: CLUSTER_KEY, name, storedName, type, storedType });
  }

  /**
   * Picks the metrics that the registry has in any worker.
   * @param {members.Member[]} all
   * @returns {members.Member[]}
   */
  membersAmong(all) {
    const found = [...all.filter(member => member.registry === this.key), ...this.sources.flatMap(source => source.membersAmong(all))];
    return found.filter(member => !this.removed.has(member.name));
  }
}

/** @param {Registry} registry */
function homeOf(registry) {
  const home = homes.get(registry) ?? new Home();
  homes.set(registry, home);
  return home;
}

module.exports = { Home, homeOf, keysInUse, numbered, asText, DEFAULT_KEY, CLUSTER_KEY };
