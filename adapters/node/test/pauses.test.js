'use strict';
// A thread that is slow or paused at the worst moment.

const assert = require('node:assert/strict');
const path = require('node:path');
const { describe, it } = require('node:test');
const { Site, samplesOf, eventually, APPS, PRELOAD } = require('./support');

const STOPPED_CLOCK = { flags: ['--require', path.join(APPS, 'clock.js'), ...PRELOAD] };
const FAST_TIMERS = { flags: ['--require', path.join(APPS, 'timers.js'), ...PRELOAD], env: { TIMER_FACTOR: '0.01' } };

describe('a paused thread', { concurrency: 2 }, () => {
  it('reports no lag for a time in which Node took no sample', async t => {
    const { result } = await new Site(t).script(({ collectDefaultMetrics, register }) => {
      collectDefaultMetrics();
      const lag = name => register.getSingleMetric(`nodejs_eventloop_lag_${name}`);
      lag('seconds').get();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
      lag('seconds').get();
      return { mean: lag('mean_seconds')._getValue(), min: lag('min_seconds')._getValue() };
    });

    assert.deepEqual(result, { mean: 0, min: 0 });
  });

  it("keeps the counts through a new worker's reset, however long its start takes", async t => {
    const site = new Site(t);
    await site.script(({ Counter }) => new Counter({ name: 'jobs_total', help: 'h' }).inc(3));
    const body = async ({ Counter, register }) => {
      new Counter({ name: 'jobs_total', help: 'h' });
      await require('node:events').once(require('node:net').createServer().listen(0, '127.0.0.1'), 'listening');
      require('./test/apps/clock').spend(15_000);
      register.resetMetrics();
    };

    await site.workers(1, body, STOPPED_CLOCK);

    assert.deepEqual(await site.dump(), { jobs_total: 3 });
  });

  it("keeps a probe's values to itself, however long it takes between two pages", async t => {
    const site = new Site(t);
    const body = ({ Registry, Counter }) => ({
      async probe() {
        const registry = new Registry();
        new Counter({ name: 'tries_total', help: 'h', registers: [registry] }).inc();
        await registry.getMetricsAsJSON();
        await require('./test/apps/clock').pass(15);
        return registry.metrics();
      },
    });
    const [a, b] = await site.workers(2, body, STOPPED_CLOCK);

    const pages = [await a.samples('probe'), await b.samples('probe')];

    assert.deepEqual(pages, [{ tries_total: 1 }, { tries_total: 1 }]);
    assert.deepEqual(await site.dump(), {});
  });

  it('shares a registry at its second page, although an earlier request never ends', async t => {
    const site = new Site(t);
    const body = ({ Registry, Counter }) => {
      let jobs;
      return {
        hang: () => new Promise(() => console.error('hanging')),
        pass: require('./test/apps/clock').pass,
        private: () => (jobs ??= new Counter({ name: 'jobs_total', help: 'h', registers: [new Registry()] })).registers[0].metrics(),
      };
    };
    const [worker] = await site.workers(1, body, STOPPED_CLOCK);
    worker.get('hang').catch(() => {});
    await eventually(() => worker.child.log, Boolean);

    for (const route of ['private', 'pass', 'private']) await worker.get(route, 2);

    assert.deepEqual(await site.dump(), { jobs_total: 0 });
  });

  it("keeps a job's values to itself, however long its page takes", async t => {
    const site = new Site(t);
    const body = async ({ Registry, Counter }) => {
      const { spend } = require('./test/apps/clock');
      const { now } = performance;
      const server = require('node:net').createServer().listen(0, '127.0.0.1').unref();
      await require('node:events').once(server, 'listening');
      spend(11_000);
      const registry = new Registry();
      new Counter({ name: 'rows_total', help: 'h', registers: [registry] }).inc();
      performance.now = () => spend(2000) ?? now();
      await registry.metrics();
    };

    await site.script(body, STOPPED_CLOCK);

    assert.deepEqual(await site.dump(), {});
  });

  it('does not miss the client that it is about to load', async t => {
    const source = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100); setTimeout(() => require('prom-client'))";

    const { log } = await new Site(t).run([...FAST_TIMERS.flags, '-e', source], FAST_TIMERS);

    assert.equal(log, '');
  });

  it("gives the primary's page, although the client's wait for the workers has run out", async t => {
    const body = async ({ AggregatorRegistry }) => {
      const cluster = require('node:cluster');
      const aggregator = new AggregatorRegistry();
      cluster.setupPrimary({ exec: 'test/apps/collector-shop.js', execArgv: [], silent: true });
      const worker = cluster.fork();
      await require('node:events').once(worker, 'listening');
      worker.send = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      return aggregator.clusterMetrics().finally(() => worker.process.kill('SIGKILL'));
    };

    const { result } = await new Site(t).script(body, FAST_TIMERS);

    assert.deepEqual(samplesOf(result), { starts_total: 1 });
  });
});
