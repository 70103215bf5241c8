'use strict';
// A cluster's primary, which has no metrics itself. It serves the page and starts workers.

const cluster = require('node:cluster');
const { once } = require('node:events');
const path = require('node:path');

const client = require(process.env.CLIENT);
const aggregator = new client.AggregatorRegistry();

cluster.setupPrimary({ exec: path.join(__dirname, process.argv[2]), silent: true });

require('./serve')({
  metrics: () => aggregator.clusterMetrics(),
  async fork() {
    const worker = cluster.fork();
    const [{ port }] = await once(worker, 'listening');
    return { port, pid: worker.process.pid };
  },
  async kill(pid) {
    const worker = Object.values(cluster.workers).find(worker => worker.process.pid === Number(pid));
    worker.process.kill('SIGKILL');
    await once(worker, 'exit');
  },
});
