'use strict';
// One worker of a server, under cluster or PM2.

const client = require(process.env.CLIENT);

const orders = new client.Counter({ name: 'orders_total', help: 'Orders.', labelNames: ['kind'] });
new client.Gauge({ name: 'workers', help: 'Workers.' }).set(1);

require('./serve')({
  order() {
    orders.inc({ kind: 'book' });
    return process.pid;
  },
});
