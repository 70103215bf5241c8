'use strict';

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { Site, describeEachClient, eventually } = require('./support');

describeEachClient(client => {
  it('combines the live workers as each aggregator says', async t => {
    const [a, b, idle] = await new Site(t, client).workers(3, ({ Gauge, Counter }) => {
      const gauges = ['sum', 'min', 'max', 'average', 'first', 'omit'].map(name => new Gauge({ name, help: 'h', aggregator: name }));
      gauges.push(new Gauge({ name: 'built_timestamp_seconds', help: 'h' }));
      const byWorker = new Gauge({ name: 'by_worker', help: 'h', labelNames: ['id'] });
      const rows = new Counter({ name: 'rows_total', help: 'h', aggregator: 'max' });
      return {
        set(value) {
          for (const gauge of gauges) gauge.set(Number(value));
          byWorker.inc({ id: process.env.WORKER });
          rows.inc(Number(value));
        },
      };
    });
    const unset = await idle.samples();
    await a.get('set', 2);
    await b.get('set', 6);

    const both = await idle.samples();
    const page = await idle.get('metrics');
    await b.kill();
    const one = await idle.samples();

    assert.deepEqual(unset, { sum: 0, min: 0, max: 0, average: 0, first: 0, built_timestamp_seconds: 0, rows_total: 0 });
    assert.deepEqual(both, { sum: 8, min: 2, max: 6, average: 4, first: 6, built_timestamp_seconds: 6, rows_total: 6, 'by_worker{id="0"}': 1, 'by_worker{id="1"}': 1 });
    assert.deepEqual(one, { sum: 2, min: 2, max: 2, average: 2, first: 2, built_timestamp_seconds: 2, rows_total: 2, 'by_worker{id="0"}': 1 });
    assert.match(page, /^# TYPE rows_total counter$/m);
  });

  it("takes only the caller's part in reset, remove and clear", async t => {
    const [a, b] = await new Site(t, client).workers(2, ({ Gauge, register }) => {
      const [reset, removed, cleared] = ['reset', 'removed', 'cleared'].map(name => new Gauge({ name, help: 'h', labelNames: ['k'] }));
      for (const gauge of [reset, removed, cleared]) gauge.set({ k: 'v' }, 5);
      return {
        drop() {
          reset.reset();
          removed.remove('v');
          register.removeSingleMetric('cleared');
        },
      };
    });

    await a.get('drop');
    const afterOne = await b.samples();
    await b.get('drop');
    const afterBoth = await b.samples();

    assert.deepEqual(afterOne, { 'reset{k="v"}': 5, 'removed{k="v"}': 5, 'cleared{k="v"}': 5 });
    assert.deepEqual(afterBoth, {});
  });

  it('runs collect() in workers that answer no scrape', async t => {
    const site = new Site(t, client);
    const workers = await site.workers(2, ({ Gauge, Counter }) => {
      let level = 1;
      function restate() {
        this.reset();
        this.inc({ k: 'v' }, level);
        if (level === 1) this.inc({ k: 'early' });
      }
      new Gauge({ name: 'pool', help: 'h', labelNames: ['k'], collect: restate });
      new Counter({ name: 'hits_total', help: 'h', labelNames: ['k'], collect: restate });
      new Gauge({
        name: 'rows',
        help: 'h',
        async collect() {
          this.set(await 7);
        },
      });
      return { raise: () => void (level = 10) };
    });
    await eventually(() => site.dump(), samples => samples['pool{k="v"}'] === 2);
    for (const worker of workers) await worker.get('raise');

    await eventually(() => site.dump(), samples => samples['hits_total{k="v"}'] >= 20 && samples['pool{k="v"}'] >= 20);
    // A worker answers only once it has written all that its callbacks gave.
    for (const worker of workers) await worker.get('raise');
    const samples = await site.dump();

    assert.deepEqual(samples, { 'pool{k="v"}': 20, 'hits_total{k="v"}': 20, 'hits_total{k="early"}': 2, rows: 14 });
  });

  it('keeps the old values while a collect() that has reset them waits', async t => {
    const site = new Site(t, client);
    const [worker] = await site.workers(1, ({ Gauge }) => {
      let wait;
      const gauge = new Gauge({
        name: 'rows',
        help: 'h',
        labelNames: ['table'],
        async collect() {
          this.reset();
          await wait;
          this.set({ table: 't' }, 7);
        },
      });
      return {
        hang() {
          wait = new Promise(() => {});
          gauge.get();
        },
      };
    });
    await worker.get('metrics');

    await worker.get('hang');

    assert.deepEqual(await site.dump(), { 'rows{table="t"}': 7 });
  });

  it('logs a collect() that fails unasked, and fails the page as the client does', async t => {
    const [worker] = await new Site(t, client).workers(1, ({ Gauge }) => {
      new Gauge({ name: 'rows', help: 'h', collect: () => Promise.reject(new Error('no database')) });
    });

    const log = await eventually(() => worker.child.log, Boolean);

    assert.match(log, /collect\(\) of rows failed.*no database/);
    await assert.rejects(worker.get('metrics'), /no database/);
  });

  it('gives default metrics for the whole server', async t => {
    const [a, b] = await new Site(t, client).workers(2, ({ collectDefaultMetrics, register }) => {
      collectDefaultMetrics();
      return {
        /** Runs a gauge's callback for the last time, and returns the worker's own value. */
        freeze(name) {
          const gauge = register.getSingleMetric(name);
          gauge.collect();
          gauge.collect = undefined;
          return gauge._getValue();
        },
        block: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300),
      };
    });
    const freeze = async name => [Number(await a.get('freeze', name)), Number(await b.get('freeze', name))];
    const starts = await freeze('process_start_time_seconds');
    const memories = await freeze('process_resident_memory_bytes');
    await eventually(() => a.samples(), samples => samples.nodejs_eventloop_lag_mean_seconds > 0);
    await eventually(() => b.get('block').then(() => a.samples()), samples => samples.nodejs_eventloop_lag_max_seconds >= 0.25);

    const both = await a.samples();
    await b.kill();
    const one = await a.samples();

    assert.deepEqual(Object.keys(both).filter(key => !Number.isFinite(both[key]) && !key.includes('quantile')), []);
    assert.equal(both[Object.keys(both).find(key => key.startsWith('nodejs_version_info'))], 1);
    assert.ok(Math.min(...starts, ...memories) > 0, `the workers' own values are ${starts} and ${memories}`);
    assert.equal(both.process_start_time_seconds, Math.min(...starts));
    assert.ok(both.nodejs_eventloop_lag_max_seconds >= 0.25, `the lag is ${both.nodejs_eventloop_lag_max_seconds}`);
    assert.equal(one.process_max_fds, both.process_max_fds);
    assert.deepEqual([both.process_resident_memory_bytes, one.process_resident_memory_bytes], [memories[0] + memories[1], memories[0]]);
    assert.ok(one.process_cpu_seconds_total >= both.process_cpu_seconds_total, `${one.process_cpu_seconds_total} is below ${both.process_cpu_seconds_total}`);
  });
});
