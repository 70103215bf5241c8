'use strict';
// A thread or a child process that counts, says so, and waits.

const { parentPort } = require('node:worker_threads');

const client = require(process.env.CLIENT);

client.collectDefaultMetrics();
new client.Counter({ name: 'tasks_total', help: 'Tasks.' }).inc(3);
new client.Gauge({ name: 'load', help: 'Load.' }).set(10);

client.register.metrics().then(() => (parentPort ? parentPort.postMessage('ready') : console.log('ready')));
setTimeout(() => {}, 120_000);
if (!parentPort) process.stdin.on('end', () => process.exit()).resume();
