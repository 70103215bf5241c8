'use strict';
// Running collect() callbacks: for a page, and by a timer, since most workers answer no scrape.
//
// While scrapes are regular, a callback runs once for each, just ahead of it. So it costs what
// it would without shmetrics, and one that reports the time since its last call stays right.

const { sharedFamilies } = require('./family');
const lag = require('./lag');
const { logSeldom } = require('./log');
const scrapes = require('./scrapes');

/** @import { Family } from './family' */

/**
 * The latest call of a callback. Its times are Unix milliseconds.
 * @typedef {object} Call
 * @property {number} began
 * @property {number} millis How long it took, with its promise. Until it ends, how long the call before it took.
 * @property {number} slowInARow How many calls in a row have blocked the thread for long.
 * @property {boolean} isAsync
 * @property {Set<Family>} [restated] The metrics that it has reset, until it ends.
 * @property {Promise<void>} [unasked] Its result, if the timer made it.
 * @property {number} [aheadOf] The expected scrape that it was made for.
 */

/** The timer comes once a second, so a call begins at least half a second before its scrape. */
const LEAD_MILLIS = 1500;
/** A scrape that comes this close to an expected one is taken for it. */
const LATE_MILLIS = 1400;
const USUAL_SCRAPE_MILLIS = 15_000;
const SLOW_MILLIS = 10;
/** After so long, a promise is taken to be lost. */
const MAX_PENDING_MILLIS = 60_000;

/** @type {WeakMap<Family, Call>} */
const calls = new WeakMap();
/** The call that is on the stack. @type {Call | undefined} */
let running;

/**
 * Returns false unless a callback is at work, which then writes the metric's values anew.
 * @param {Family} family
 */
function restate(family) {
  const restated = (running ?? calls.get(family))?.restated;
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
  const { millis = 0, slowInARow = 0 } = calls.get(family) ?? {};
  /** @type {Call} */
  const call = { began: Date.now(), millis, slowInARow, isAsync: false, restated };
  calls.set(family, call);
  const outer = running;
  const began = performance.now();
  try {
    let result;
    try {
      running = call;
      result = family.metric.collect();
    } finally {
      running = outer;
      call.slowInARow = performance.now() - began > SLOW_MILLIS ? slowInARow + 1 : 0;
    }
    call.isAsync = result instanceof Promise;
    if (call.isAsync) await result;
  } finally {
    call.millis = performance.now() - began;
    call.restated = undefined;
    for (const other of restated) other.endRestating();
  }
}

/**
 * Is collect, unless the timer has just made the call for this scrape. The scrape has been noted.
 * @param {Family} family
 */
function collectForScrape(family) {
  const call = calls.get(family);
  if (!call?.unasked || Date.now() - call.began > leadOf(call) + LATE_MILLIS) return collect(family);
  const scrapesSince = historiesOf(family).flat().filter(time => time > call.began).length;
  const isForThis = call.aheadOf !== undefined && scrapesSince <= 1;
  return isForThis || call.restated ? call.unasked : collect(family);
}

/**
 * @param {Family} family
 * @param {number} [aheadOf]
 */
function collectUnasked(family, aheadOf) {
  const earlier = calls.get(family);
  const unasked = collect(family);
  unasked.catch(error => logSeldom('collect', `The collect() of ${family.definition.name} failed, so its values may be old: ${error}`));
  const call = calls.get(family);
  if (call && call !== earlier) Object.assign(call, { unasked, aheadOf });
}

/** @param {Family} family */
function historiesOf(family) {
  return [...new Set([...family.homes].flatMap(home => home.scrapeKeys))].map(scrapes.historyOf);
}

/** @param {Call} call */
function leadOf(call) {
  return LEAD_MILLIS + Math.min(call.millis, USUAL_SCRAPE_MILLIS);
}

/** @param {Family} family */
function collectIfDue(family) {
  const call = calls.get(family);
  if (!call) return collectUnasked(family);
  const now = Date.now();
  // The clock can be set back.
  const age = Math.abs(now - call.began);
  const histories = historiesOf(family);
  if (call.restated && age < MAX_PENDING_MILLIS) return;

  const expected = histories.flatMap(scrapes.expectedAfter).filter(time => time > now - LATE_MILLIS);
  if (expected.length > 0 && now >= call.began) {
    const lead = leadOf(call);
    const isServed = (/** @type {number} */ time) => call.began >= time - lead || time < (call.aheadOf ?? 0) + LATE_MILLIS;
    const due = expected.filter(time => now >= time - lead && !isServed(time));
    if (due.length > 0) collectUnasked(family, Math.min(...due));
    return;
  }

  // One slow call may be the machine's doing. The lag's percentiles need a long time to look back on.
  const canWait = call.isAsync || call.slowInARow > 1 || lag.isCallback(family);
  const wasScraped = histories.flat().some(time => time > call.began && time <= now);
  if (!canWait || wasScraped || age >= USUAL_SCRAPE_MILLIS) collectUnasked(family);
}

function collectWhatIsDue() {
  for (const family of sharedFamilies.values()) {
    if (family.metric.collect) collectIfDue(family);
  }
}

/** Adds what a counter, such as that of processor time, has gained since the last call. An exit does not wait for promises. */
function collectCounters() {
  for (const family of sharedFamilies.values()) {
    if (family.definition.storedType === 'counter' && !calls.get(family)?.isAsync) collectUnasked(family);
  }
}

module.exports = { collect, collectForScrape, restate, collectWhatIsDue, collectCounters };
