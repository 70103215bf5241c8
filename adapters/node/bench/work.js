'use strict';
// Does one kind of work, with or without the preload, and prints the nanoseconds that it took each time.

const cluster = require('node:cluster');
const { once } = require('node:events');
const { createServer } = require('node:http');
const { Duplex } = require('node:stream');

const client = require(process.env.CLIENT);

const ROUNDS = 7;
const WORKERS = 4;
const SERIES = 100_000;
const labelNames = ['method', 'route', 'status'];
const ROUTES = Array.from({ length: 16 }, (_, i) => `/shop/page/${i}`);
const METHODS = ['GET', 'POST'];
const STATUSES = [200, 404];

/** Returns the time of the fastest round, which other programs have disturbed least. */
async function fastest(times, round, rounds = ROUNDS) {
  let best = Infinity;
  for (let i = 0; i < rounds; i++) {
    const began = process.hrtime.bigint();
    await round(times);
    best = Math.min(best, Number(process.hrtime.bigint() - began) / times);
  }
  return best;
}

function timeUpdate(update) {
  return fastest(500_000, times => {
    for (let i = 0; i < times; i++) update(METHODS[(i >> 4) & 1], ROUTES[i & 15], STATUSES[(i >> 5) & 1], (i & 63) / 64);
  });
}

/** Each worker has the same series, as when requests are spread evenly. */
async function scrape() {
  const aggregator = new client.AggregatorRegistry();
  if (cluster.isWorker) {
    const counter = new client.Counter({ name: 'requests_total', help: 'Requests.', labelNames });
    for (let i = 0; i < SERIES; i++) counter.inc({ method: 'GET', route: `/shop/page/${i}`, status: 200 });
    process.send({ isReady: true });
    return new Promise(() => {});
  }
  const isReady = worker => new Promise(resolve => worker.on('message', message => message.isReady && resolve()));
  const workers = Array.from({ length: WORKERS }, () => cluster.fork());
  await Promise.all(workers.map(isReady));
  try {
    return await fastest(1, async () => {
      const page = await aggregator.clusterMetrics();
      if (Buffer.byteLength(page) < SERIES * 60) throw new Error(`the page has only ${page.length} characters`);
    });
  } finally {
    await Promise.all(workers.map(worker => once(worker.process.kill() && worker, 'exit')));
  }
}

/** Requests go through Node's server and Express, over a stream in memory, so that no network hides a difference. */
function request() {
  const app = require('express')();
  app.use(require('express-prom-bundle')({ includeMethod: true, includePath: true }));
  app.get('/shop', (_, response) => response.send('ok'));
  const server = createServer(app);
  const connection = new Duplex({ read() {}, write: (chunk, encoding, done) => done() });
  server.emit('connection', connection);
  const round = async times => {
    for (let i = 0; i < times; i++) {
      const arrived = once(server, 'request');
      connection.push('GET /shop HTTP/1.1\r\nHost: shop\r\n\r\n');
      const [, response] = await arrived;
      if (!response.closed) await once(response, 'close');
    }
  };
  return fastest(200, round, 150);
}

const newMetric = (Type, names = labelNames) => new Type({ name: 'work', help: 'Work.', labelNames: names });

const WORK = {
  inc() {
    const counter = newMetric(client.Counter);
    return timeUpdate((method, route, status) => counter.inc({ method, route, status }));
  },
  observe() {
    const histogram = newMetric(client.Histogram);
    return timeUpdate((method, route, status, value) => histogram.observe({ method, route, status }, value));
  },
  summary() {
    const summary = newMetric(client.Summary);
    return timeUpdate((method, route, status, value) => summary.observe({ method, route, status }, value));
  },
  labels() {
    const counter = newMetric(client.Counter);
    return timeUpdate((method, route, status) => counter.labels(method, route, status).inc());
  },
  plain() {
    const counter = newMetric(client.Counter, []);
    return timeUpdate(() => counter.inc());
  },
  scrape,
  request,
};

WORK[process.argv[2]]().then(nanoseconds => {
  console.log(nanoseconds);
  process.exit();
});
