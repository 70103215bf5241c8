'use strict';
// What this thread is doing: starting up, serving requests, or running a script.

const channels = require('node:diagnostics_channel');
const { isMainThread } = require('node:worker_threads');
const { addon } = require('./addon');

const MAX_START_UP_MILLIS = 10_000;
/** A handler goes on after its client has given up. */
const MILLIS_AFTER_ABORT = 10_000;

/** The numbers of the HTTP requests under way, oldest first. @type {Set<number>} */
const openRequests = new Set();
let latestRequest = 0;
let hasBeenRead = false;
let servesOrForks = false;
const loadedAt = performance.now();

/** Start-up ends with the first request or page. Until then, every worker makes the same metrics in the same order. */
function isStartUp() {
  return latestRequest === 0 && !hasBeenRead && (!isServer() || performance.now() - loadedAt < MAX_START_UP_MILLIS);
}

/** Is this thread one of several workers, or does it listen? Otherwise it is a script. */
function isServer() {
  // In its fork mode, PM2 gives a channel to any script.
  const isForked = process.send !== undefined && (process.env.pm_id === undefined || process.env.exec_mode === 'cluster_mode');
  return servesOrForks || isForked || !isMainThread || addon.hasHadThreads();
}

/** Returns the number of the latest request if any is under way, and otherwise 0. */
function currentRequest() {
  return openRequests.size > 0 ? latestRequest : 0;
}

/** Reports whether that request and all before it have ended. @param {number} request */
function hasEnded(request) {
  const [oldest = Infinity] = openRequests;
  return oldest > request;
}

function noteRead() {
  hasBeenRead = true;
}

/** @param {() => void} onChange Is called when a request ends, and when the thread turns out to be a server. */
function watch(onChange) {
  /** @param {number} request */
  function endRequest(request) {
    openRequests.delete(request);
    onChange();
  }
  function becomeServer() {
    if (servesOrForks) return;
    servesOrForks = true;
    onChange();
  }
  channels.subscribe('http.server.request.start', message => {
    const { response } = /** @type {{response: import('node:http').ServerResponse}} */ (message);
    becomeServer();
    const request = ++latestRequest;
    openRequests.add(request);
    response.on('close', () => (response.writableEnded ? endRequest(request) : setTimeout(endRequest, MILLIS_AFTER_ABORT, request).unref()));
  });
  channels.subscribe('tracing:net.server.listen:asyncStart', becomeServer);
  channels.subscribe('child_process', message => {
    const child = /** @type {{process: import('node:child_process').ChildProcess}} */ (message).process;
    // The message comes before the child has its channel.
    process.nextTick(() => child.channel && becomeServer());
  });
}

module.exports = { isStartUp, isServer, currentRequest, hasEnded, noteRead, watch };
