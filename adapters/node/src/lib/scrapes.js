'use strict';
// When each registry has been scraped, in any worker, and so when it will be next.

const { addon, MODES } = require('./addon');
const { registerOwnGauge } = require('./segment');

/** Enough to know three scrapers by. */
const MAX_HISTORY = 9;
/** How far a scraper strays from its period. */
const JITTER_MILLIS = 500;
/** Workers look once a second, and cannot get ahead of scrapes that are closer than this. */
const MIN_PERIOD_MILLIS = 1500;

/** The latest scrapes of each registry that this thread has seen, oldest first, in Unix milliseconds. @type {Map<string, number[]>} */
const histories = new Map();
/** @type {Map<string, number>} */
const slots = new Map();
/** @type {bigint | undefined} */
let handle;

function register() {
  const help = 'When the application last made the page of a registry.';
  const definition = { mode: MODES.first, hasShares: true, name: 'nodejs_last_scrape_timestamp_seconds', help, labels: ['registry'] };
  return registerOwnGauge(definition, 'collect() callbacks cannot follow the scrapes');
}

/**
 * Returns the times of a registry's latest scrapes.
 * @param {string} key
 */
function historyOf(key) {
  handle ??= register();
  const latest = handle ? addon.read(handle, [key]) : undefined;
  const time = latest && Math.round(latest.value * 1000);
  const history = histories.get(key) ?? [];
  if (!time || history.includes(time)) return history;
  const longer = [...history, time].slice(-MAX_HISTORY);
  histories.set(key, longer);
  return longer;
}

/**
 * Tells all workers that a registry is being scraped.
 * @param {string} key
 */
function note(key) {
  // The write replaces the scrape before it, which this thread may not have seen yet.
  historyOf(key);
  if (!handle) return;
  const slot = slots.get(key) ?? addon.bind(handle, [key]);
  slots.set(key, slot);
  addon.operands.set([slot, Date.now() / 1000]);
  addon.set();
}

/**
 * Returns when scrapes are expected. Three evenly spaced ones are taken for a scraper.
 * @param {number[]} history
 */
function expectedAfter(history) {
  if (history[history.length - 1] - history[0] < MIN_PERIOD_MILLIS * (history.length - 1)) return [];
  return history.flatMap(last =>
    history.flatMap(middle => {
      const period = last - middle;
      const isRegular = period >= MIN_PERIOD_MILLIS && history.some(first => Math.abs(middle - first - period) <= JITTER_MILLIS);
      return isRegular ? [last + period] : [];
    }),
  );
}

module.exports = { note, historyOf, expectedAfter };
