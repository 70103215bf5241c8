'use strict';
// The default metrics of the event loop's lag. Their callback reports the time since
// its last call, and here a timer can call it at any time.

/** @import { Family } from './family' */

/** Node samples the delay every 10 ms, and reports nonsense for a time with no sample. */
const MILLIS_FOR_A_SAMPLE = 250;
const PEAK_MILLIS = 60_000;

/** Has Node taken a sample since the callback's last call? @type {WeakMap<Family, boolean>} */
const hasSample = new WeakMap();

/** Does the metric's callback set all the lags? @param {Family} family */
function isCallback(family) {
  return family.definition.name.endsWith('nodejs_eventloop_lag_seconds');
}

/** Reports whether this is the lag's callback, and must be left out this time. @param {Family} family */
function isTooSoon(family) {
  if (!family.isShared || !isCallback(family)) return false;
  const isDue = hasSample.get(family);
  if (isDue === false) return true;
  hasSample.set(family, false);
  // A sample takes two turns of the event loop, and a blocked thread makes none.
  const later = (/** @type {() => void} */ task) => setTimeout(task, MILLIS_FOR_A_SAMPLE).unref();
  later(() => later(() => hasSample.set(family, true)));
  return !isDue;
}

/** Makes the gauge of the greatest lag keep each peak until a scrape has seen it. @param {Family} family */
function holdPeaks(family) {
  const { metric } = family;
  if (!metric.name.endsWith('nodejs_eventloop_lag_max_seconds')) return;
  /** @type {{lag: number, time: number}[]} */
  let peaks = [];
  const { set } = metric;
  metric.set = function (labels, lag) {
    if (!family.isShared || typeof lag !== 'number') return set.call(this, labels, lag);
    const time = performance.now();
    peaks = [...peaks.filter(peak => peak.lag > lag && time - peak.time < PEAK_MILLIS), { lag, time }];
    return set.call(this, labels, peaks[0].lag);
  };
}

module.exports = { isCallback, isTooSoon, holdPeaks };
