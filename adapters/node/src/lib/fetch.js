'use strict';
// Asking the helper for metrics, one request at a time, so that scrapes take only one of libuv's threads.

const { addon } = require('./addon');
const { parse } = require('./parse');
const { forwardLog } = require('./segment');

/** The end of an OpenMetrics page. */
const END = '# EOF\n';
/** The helper takes requests of 64 KiB, in which a name is three times as long, and has a prefix. */
const MAX_REQUEST_BYTES = 60_000;
const BYTES_PER_NAME = 12;

/** @type {Promise<unknown>} */
let queue = Promise.resolve();
/** The request for objects that has yet to be sent. @type {{names: Set<string>, answer: Promise<ReturnType<typeof parse>>} | undefined} */
let nextBatch;

/**
 * @template T
 * @param {() => Promise<T>} task
 */
function inTurn(task) {
  const result = queue.then(task);
  queue = result.catch(() => {}).then(forwardLog);
  return result;
}

/** @param {Iterable<string>} names */
function* requestsFor(names) {
  let request = [];
  let bytes = 0;
  for (const name of names) {
    request.push(name);
    bytes += 3 * name.length + BYTES_PER_NAME;
    if (bytes < MAX_REQUEST_BYTES) continue;
    yield request;
    request = [];
    bytes = 0;
  }
  if (request.length > 0) yield request;
}

/**
 * @param {Iterable<string>} names
 * @param {boolean} openMetrics
 */
async function fetchNow(names, openMetrics) {
  let lines = '';
  for (const request of requestsFor(names)) {
    const page = await addon.page(request, openMetrics).catch(error => {
      throw new Error(`shmetrics has no page: ${error.message}`);
    });
    lines += openMetrics ? page.slice(0, -END.length) : page;
  }
  return lines;
}

/**
 * Returns the lines of these metrics, without the end of an OpenMetrics page.
 * @param {string[]} names
 * @param {boolean} openMetrics
 */
function fetchLines(names, openMetrics) {
  return inTurn(() => fetchNow(names, openMetrics));
}

/**
 * Returns one metric's samples. Calls that are made together share a request.
 * @param {string} name
 */
async function fetchSamples(name) {
  if (!nextBatch) {
    /** @type {Set<string>} */
    const names = new Set();
    const answer = inTurn(async () => {
      nextBatch = undefined;
      return parse(await fetchNow(names, true), names);
    });
    nextBatch = { names, answer };
  }
  nextBatch.names.add(name);
  return (await nextBatch.answer).get(name) ?? { help: '', samples: [] };
}

module.exports = { fetchLines, fetchSamples, END };
