'use strict';
// A cluster's worker that names the registry for the primary's page.

const client = require(process.env.CLIENT);

const registry = new client.Registry();
client.AggregatorRegistry.setRegistries(registry);
new client.Counter({ name: 'chosen_total', help: 'Chosen.', registers: [registry] }).inc();
new client.Counter({ name: 'other_total', help: 'Other.' }).inc();

require('./serve')({});
