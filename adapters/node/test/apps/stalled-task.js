'use strict';
// A thread that stalls while the addon reads its label values, so that it is terminated just there.

const path = require('node:path');
const { parentPort } = require('node:worker_threads');

require(process.env.CLIENT);
const { addon, TYPES, REPLACE } = require(path.join(require.resolve('shmetrics'), '../lib/addon'));

function stall() {
  parentPort.postMessage('stalled');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

const tasks = addon.register({ type: TYPES.counter, name: 'tasks_total', help: 'h', labels: ['queue', 'state'], replace: REPLACE });
addon.bind(tasks, Object.defineProperty(['mail'], 1, { get: stall }));
