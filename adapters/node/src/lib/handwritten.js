'use strict';
// An application's own collector objects, for clusterMetrics(). Their values are not in the segment,
// so the client's own messages fetch them from the workers, but only if a worker has such an object.

const { END } = require('./fetch');
const { logSeldom } = require('./log');
const members = require('./members');
const { familyOf } = require('./metrics');
const scrapes = require('./scrapes');

/** @import { Collector, Registry } from './types' */

/** Stands for all such objects, in the list of members and among the scrapes. */
const KEY = '(hand-written)';
const PATIENCE_MILLIS = 1000;

/** The latest answer to each aggregator. @type {WeakMap<Registry, string>} */
const latestLines = new WeakMap();

/** @param {Collector} collector */
function isHandWritten(collector) {
  return !familyOf(collector);
}

/** Tells the primary that it must ask. */
function announce() {
  members.add({ registry: KEY, name: '', storedName: '', type: '', storedType: '' });
}

/**
 * Returns the registry as the client's messages should see it. A primary without shmetrics needs all of it.
 * @param {import('./page').Original} original
 * @param {Registry} registry
 * @returns {Registry}
 */
function forMessages(original, registry) {
  return Object.assign(Object.create(registry), {
    getMetricsAsArray: (/** @type {string=} */ aggregator) => registry.getMetricsAsArray(aggregator).filter(isHandWritten),
    /** @this {Registry} @param {string} [aggregator] */
    getMetricsAsJSON(aggregator) {
      const isPrimaryPatched = scrapes.historyOf(KEY).length > 0;
      return isPrimaryPatched ? original.getMetricsAsJSON.call(this, aggregator) : registry.getMetricsAsJSON(aggregator);
    },
  });
}

/**
 * Returns the lines of all workers' objects, as the client combines them.
 * @param {Registry} aggregator
 * @param {(this: Registry) => Promise<string>} askWorkers The client's method.
 */
async function linesOf(aggregator, askWorkers) {
  if (!members.list().some(member => member.registry === KEY)) return '';
  scrapes.note(KEY);
  // This timer starts first, so that even after a pause it fires before the client's, which rejects.
  let timer;
  const timeout = new Promise(resolve => (timer = setTimeout(resolve, PATIENCE_MILLIS)));
  const answer = askWorkers.call(aggregator).then(page => latestLines.set(aggregator, page.replace(END, '').replace(/^\n/gm, '')));
  const isAnswered = await Promise.race([answer, timeout]);
  clearTimeout(timer);
  if (!isAnswered) logSeldom('hand-written', 'A worker has not answered within a second, so hand-written collectors show their last values.');
  return latestLines.get(aggregator) ?? '';
}

module.exports = { announce, forMessages, linesOf };
