'use strict';
// Finding each copy of the client as it is loaded. Until there is one, this loads little and opens nothing.

const channels = require('node:diagnostics_channel');
const Module = require('node:module');
const path = require('node:path');
const threads = require('node:worker_threads');
const { InstallError } = require('./install-error');
const { log } = require('./log');

const SECONDS_TO_FIND_A_CLIENT = 5;
/** Only the client's index.js has this. Its folder can have any name. */
const INDEX_TEXT = "require('./lib/registry').globalRegistry";
/** The client's lib/metric.js has this, and so has a bundle of it, even a minified one. */
const METRIC_TEXT = ['Missing mandatory', 'help parameter'].join(' ');
const SUPPORTED = new Map([
  ['prom-client', /^15\./],
  ['@prometheus-io/client', /^0\.(1[6-9]|[2-9]\d)\./],
]);
const BUNDLE_ADVICE = 'Mark prom-client or @prometheus-io/client as external in the bundler, and install it beside the bundle.';

/** The first copy of this package in a thread acts for all copies. */
const FIRST_COPY = Symbol.for('shmetrics.install');
const globals = /** @type {{[FIRST_COPY]?: typeof installHere}} */ (globalThis);

/** @type {WeakSet<object>} */
const patched = new WeakSet();
let hasSeenClient = false;

/** @param {NodeJS.Module} index The client's index.js, once it has run. */
function patch(index) {
  hasSeenClient = true;
  const { name, version } = require(path.join(index.path, 'package.json'));
  if (!SUPPORTED.get(name)?.test(version)) {
    throw new InstallError(`${index.path} is ${name} ${version}. Use prom-client 15, or @prometheus-io/client from 0.16 and before 1.0.`);
  }
  // An application that drops index.js from the require cache gets the same classes again.
  if (patched.has(index.exports.Registry)) return;
  const [early] = index.exports.register.getMetricsAsArray();
  if (early) {
    throw new InstallError(`the metric ${early.name} was made before install(). Call install() first, or use node --require shmetrics/register.`);
  }
  require('./segment').attach();
  require('./patch').patchClient(index.exports);
  patched.add(index.exports.Registry);
}

function patchLoadedClients() {
  for (const loaded of Object.values(require.cache)) {
    const isIndex = loaded?.filename?.endsWith('/index.js');
    if (loaded && isIndex && require.cache[path.join(loaded.path, 'lib/pushgateway.js')] && loaded.exports.Registry) patch(loaded);
  }
}

/** Node compiles a CommonJS package in the same way for require and for import. */
function patchLaterClients() {
  const prototype = /** @type {{_compile(this: NodeJS.Module, source: string, file: string, ...rest: unknown[]): unknown}} */ (
    /** @type {unknown} */ (Module.prototype)
  );
  const compile = prototype._compile;
  prototype._compile = function (source, file, ...rest) {
    const result = compile.call(this, source, file, ...rest);
    if (file.endsWith('/index.js') && source.includes(INDEX_TEXT) && this.exports.Registry) {
      patch(this);
    } else if (!file.endsWith('/lib/metric.js') && source.includes(METRIC_TEXT)) {
      hasSeenClient = true;
      log(`${file} has its own copy of the client, whose pages show only one worker. ${BUNDLE_ADVICE}`);
    }
    return result;
  };
}

/** A thread inherits a preload, but reads NODE_OPTIONS anew only if it is given an environment. */
function passOnToThreads() {
  const Worker = new Proxy(threads.Worker, {
    construct: (target, [file, options], subclass) => Reflect.construct(target, [file, { ...options, env: options?.env ?? process.env }], subclass),
  });
  Object.assign(threads, { Worker });
  Module.syncBuiltinESMExports();
}

let isWatching = false;

/** @param {{segment?: string, attachNow: boolean}} options */
function installHere({ segment, attachNow }) {
  if (attachNow) require('./segment').attach(segment);
  patchLoadedClients();
  if (isWatching) return;
  isWatching = true;
  patchLaterClients();
  if (attachNow) passOnToThreads();
}

const installInThread = (globals[FIRST_COPY] ??= installHere);

/** @param {string} [segment] */
function install(segment) {
  if (segment !== undefined && typeof segment !== 'string') {
    throw new InstallError(`install() takes the path of a segment, and not this ${typeof segment}.`);
  }
  installInThread({ segment, attachNow: true });
  warnIfNoClient();
}

/** The segment waits for the client, since PM2 sets a worker's variables after the preload. */
function preload() {
  installInThread({ attachNow: false });
}

let willWarn = false;

/** A process that starts others may leave the metrics to them, as npm and a cluster's primary do. */
function warnIfNoClient() {
  if (willWarn || !threads.isMainThread || installInThread !== installHere) return;
  willWarn = true;
  let isSettled = false;
  const settle = () => void (isSettled = true);
  const warn = () => {
    if (!isSettled && !hasSeenClient) log(`No prom-client has been loaded, so no metric is shared. Is it in a bundle? ${BUNDLE_ADVICE}`);
    settle();
  };
  channels.subscribe('child_process', settle);
  channels.subscribe('worker_threads', settle);
  // Time in which the thread is blocked, as by loading modules, counts as one second.
  const wait = (/** @type {number} */ seconds) => void (seconds > 0 ? setTimeout(wait, 1000, seconds - 1).unref() : warn());
  wait(SECONDS_TO_FIND_A_CLIENT);
  process.on('exit', warn);
}

module.exports = { install, preload, warnIfNoClient };
