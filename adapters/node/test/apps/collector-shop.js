'use strict';
// A cluster's worker with a hand-written collector.

const client = require(process.env.CLIENT);

if (process.env.FILE) require('shmetrics').install(process.env.FILE);
new client.AggregatorRegistry();
new client.Counter({ name: 'starts_total', help: 'h' }).inc();
const pool = { name: 'pool', help: 'h', type: 'gauge', aggregator: 'sum' };
client.register.registerMetric({ ...pool, get: () => ({ ...pool, values: [{ labels: {}, value: 3 }] }) });

require('./serve')({});
