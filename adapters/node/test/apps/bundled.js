'use strict';

const { Counter, register } = require('prom-client');

new Counter({ name: 'runs_total', help: 'Runs.' }).inc();
register.metrics().then(console.log);
