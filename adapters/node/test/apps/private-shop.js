'use strict';
// A cluster's worker that names the registries for the primary's page, after START_MILLIS.

const { spend } = require('./clock');

const { Registry, AggregatorRegistry, Counter, register } = require(process.env.CLIENT);

const count = (name, registers) => new Counter({ name, help: 'h', registers }).inc();
const [chosen, part] = [new Registry(), new Registry()];

spend(Number(process.env.START_MILLIS));
count('before_total', [chosen]);
count('merged_total', [part]);
AggregatorRegistry.setRegistries([chosen, Registry.merge([part])]);
count('after_total', [chosen]);
count('other_total', [register]);

require('./serve')({});
