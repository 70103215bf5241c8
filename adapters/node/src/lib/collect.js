'use strict';
// Running collect() callbacks: for a page, and by a timer, since most workers answer no scrape.

const { sharedFamilies } = require('./family');
const lag = require('./lag');
const { logSeldom } = require('./log');

/** @import { Family } from './family' */

/** A callback that returns a promise may query a database. */
const MILLIS_BETWEEN_ASYNC_CALLS = 5000;
/** After so long, a promise is taken to be lost. */
const MAX_PENDING_MILLIS = 60_000;
/** The timer spends at most one part in so many on a callback. */
const REST_FACTOR = 100;

/** When the timer may next run each callback. @type {WeakMap<Family, number>} */
const dueAt = new WeakMap();
/** The metrics that the running callback has reset. @type {Set<Family> | undefined} */
let running;
/** The same for each callback whose promise is pending. @type {WeakMap<Family, Set<Family>>} */
const pending = new WeakMap();

/**
 * Returns false unless a callback is at work, which then writes the metric's values anew.
 * @param {Family} family
 */
function restate(family) {
  const restated = running ?? pending.get(family);
  if (!restated || !family.isShared) return false;
  restated.add(family);
  family.beginRestating();
  return true;
}

/**
 * Runs the metric's callback, if it has one.
 * @param {Family} family
 */
async function collect(family) {
  if (!family.metric.collect || lag.isTooSoon(family)) return;
  /** @type {Set<Family>} */
  const restated = new Set();
  const outer = running;
  const began = performance.now();
  let rest = 0;
  try {
    let result;
    try {
      running = restated;
      result = family.metric.collect();
    } finally {
      running = outer;
      rest = REST_FACTOR * (performance.now() - began);
    }
    if (result instanceof Promise) {
      rest = Math.max(rest, MILLIS_BETWEEN_ASYNC_CALLS);
      pending.set(family, restated);
      dueAt.set(family, began + MAX_PENDING_MILLIS);
      await result;
    }
  } finally {
    if (pending.get(family) === restated) pending.delete(family);
    dueAt.set(family, performance.now() + Math.min(rest, MILLIS_BETWEEN_ASYNC_CALLS));
    for (const other of restated) other.endRestating();
  }
}

/** @param {Family} family */
function collectUnasked(family) {
  collect(family).catch(error => logSeldom('collect', `The collect() of ${family.definition.name} failed, so its values may be old: ${error}`));
}

function collectWhatIsDue() {
  const now = performance.now();
  for (const family of sharedFamilies.values()) {
    if (family.metric.collect && now >= (dueAt.get(family) ?? 0)) collectUnasked(family);
  }
}

/** Adds what a counter, such as that of processor time, has gained since the last call. */
function collectCounters() {
  for (const family of sharedFamilies.values()) {
    if (family.definition.storedType === 'counter' && !pending.has(family)) collectUnasked(family);
  }
}

module.exports = { collect, restate, collectWhatIsDue, collectCounters };
