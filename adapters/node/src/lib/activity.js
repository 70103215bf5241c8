'use strict';
// What this thread is doing: starting up, serving requests, or running a script.

const channels = require('node:diagnostics_channel');
const { isMainThread } = require('node:worker_threads');
const { addon } = require('./addon');

/** @typedef {import('node:http').ServerResponse | import('node:http2').ServerHttp2Stream} Response */

const MAX_START_UP_MILLIS = 10_000;
/** A handler goes on after its client has given up. */
const MILLIS_AFTER_ABORT = 10_000;

/**
 * The HTTP requests under way, oldest first, among some that have ended. Hearing of each end would slow every request.
 * @type {{number: number, response: Response, abortedAt?: number}[]}
 */
let requests = [];
let lengthToPrune = 1;
let latestRequest = 0;
let hasBeenRead = false;
let servesOrForks = false;
const loadedAt = performance.now();

/** Has the thread had a request, or made a page? */
function hasServed() {
  return latestRequest > 0 || hasBeenRead;
}

/** During start-up, every worker makes the same metrics in the same order. */
function isStartUp() {
  return !hasServed() && (!isServer() || performance.now() - loadedAt < MAX_START_UP_MILLIS);
}

/** Is this thread one of several workers, or does it listen? Otherwise it is a script. */
function isServer() {
  // In its fork mode, PM2 gives a channel to any script.
  const isForked = process.send !== undefined && (process.env.pm_id === undefined || process.env.exec_mode === 'cluster_mode');
  return servesOrForks || isForked || !isMainThread || addon.hasHadThreads();
}

function openRequests() {
  requests = requests.filter(({ response }) => !response.writableEnded);
  lengthToPrune = 2 * requests.length + 1;
  return requests;
}

/** Returns the number of the latest request if any is under way, and otherwise 0. */
function currentRequest() {
  return openRequests().length > 0 ? latestRequest : 0;
}

/** Reports whether that request and all before it have ended. @param {number} request */
function hasEnded(request) {
  return openRequests().every(({ number }) => number > request);
}

/** @param {number} request */
function isOpen(request) {
  return openRequests().some(({ number }) => number === request);
}

function noteRead() {
  hasBeenRead = true;
}

/** Ends the requests whose responses will never be written. */
function dropAborted() {
  const now = performance.now();
  requests = openRequests().filter(request => {
    const { response } = request;
    if (('req' in response ? response.req.socket : response)?.destroyed) request.abortedAt ??= now;
    return now - (request.abortedAt ?? now) < MILLIS_AFTER_ABORT;
  });
}

/** @param {() => void} onServer Is called when the thread turns out to be a server. */
function watch(onServer) {
  function becomeServer() {
    if (servesOrForks) return;
    servesOrForks = true;
    onServer();
  }
  /** @param {Response} response */
  function beginRequest(response) {
    becomeServer();
    if (requests.length >= lengthToPrune) openRequests();
    requests.push({ number: ++latestRequest, response });
  }
  channels.subscribe('http.server.request.start', message => beginRequest(/** @type {{response: Response}} */ (message).response));
  channels.subscribe('tracing:net.server.listen:asyncStart', message => {
    becomeServer();
    // Node 20 has no channel for HTTP/2. Only such a server has this event.
    const { server } = /** @type {{server: import('node:events').EventEmitter}} */ (message);
    server.off('stream', beginRequest).prependListener('stream', beginRequest);
  });
  channels.subscribe('child_process', message => {
    const child = /** @type {{process: import('node:child_process').ChildProcess}} */ (message).process;
    // The message comes before the child has its channel.
    process.nextTick(() => child.channel && becomeServer());
  });
}

/**
 * Calls a listener after each response, or stops that.
 * @param {() => void} listener
 * @param {boolean} isWanted
 */
function followResponses(listener, isWanted) {
  channels.unsubscribe('http.server.response.finish', listener);
  if (isWanted) channels.subscribe('http.server.response.finish', listener);
}

module.exports = { hasServed, isStartUp, isServer, currentRequest, hasEnded, isOpen, noteRead, dropAborted, watch, followResponses };
