'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { it } = require('node:test');
const { Site, describeEachClient, samplesOf, eventually, PRELOAD } = require('./support');

describeEachClient(client => {
  it("gives a summary the quantiles of all workers' observations", async t => {
    const [slow] = await new Site(t, client).workers(2, ({ Summary }) => {
      const wait = new Summary({ name: 'wait', help: 'h', percentiles: [0.5, 0.95] });
      const [count, value] = process.env.WORKER === '0' ? [10, 16] : [90, 2];
      for (let i = 0; i < count; i++) wait.observe(value);
    });

    const samples = await slow.samples();

    assert.deepEqual(samples, { 'wait{quantile="0.5"}': 2, 'wait{quantile="0.95"}': 16, wait_sum: 340, wait_count: 100 });
  });

  it('times with labels from the start and the end', async t => {
    const { result } = await new Site(t, client).script(async ({ Histogram, Summary, Gauge, register }) => {
      for (const Type of [Histogram, Summary, Gauge]) {
        const metric = new Type({ name: Type.name, help: 'h', labelNames: ['a', 'b'], buckets: [], percentiles: [] });
        metric.startTimer({ a: 1 })({ b: 2 });
        metric.labels(1, 2).startTimer()();
      }
      return register.metrics();
    });

    const samples = samplesOf(result);

    assert.equal(samples['Histogram_count{a="1",b="2"}'], 2);
    assert.equal(samples['Summary_count{a="1",b="2"}'], 2);
    assert.ok(samples['Gauge{a="1",b="2"}'] > 0, result);
  });

  it("shows another worker's exemplars in OpenMetrics", async t => {
    const [a, b] = await new Site(t, client).workers(2, ({ Counter, Histogram, register, openMetricsContentType }) => {
      register.setContentType(openMetricsContentType);
      const counters = ['jobs_total', 'plain'].map(name => new Counter({ name, help: 'h', enableExemplars: true }));
      const wait = new Histogram({ name: 'wait', help: 'h', buckets: [1], enableExemplars: true });
      return {
        count(id) {
          for (const counter of counters) counter.inc({ value: 2, exemplarLabels: { id } });
          wait.observe({ value: 0.5, exemplarLabels: { id } });
        },
      };
    });
    await a.get('count', 'abc');

    const page = await b.get('metrics');

    assert.match(page, /^# TYPE jobs counter\njobs_total 2 # \{id="abc"\} 2 \d+/m);
    assert.match(page, /^# TYPE plain counter\nplain_total 2 # \{id="abc"\} 2 \d+/m);
    assert.match(page, /^wait_bucket\{le="1"\} 1 # \{id="abc"\} 0.5 \d+/m);
    assert.equal(page.slice(page.indexOf('\n# EOF')), '\n# EOF\n');
    assert.doesNotMatch(page, /\n\n/);
    await assert.rejects(a.get('count', 'x'.repeat(127)), /RangeError: Label set size must be smaller than 128/);
  });

  it('spells odd label values as the client does', async t => {
    const site = new Site(t, client);
    const body = async ({ Counter, register }) => {
      const counter = new Counter({ name: 'c', help: 'h', labelNames: ['a', 'b'] });
      const changing = ['p'];
      for (const a of [undefined, 404, '404', 1.5, false, 10n, changing]) counter.inc({ a, b: 'x' });
      counter.inc({ b: 'x' });
      counter.inc({ a: null, b: 'y' });
      counter.inc({ b: 'z' });
      return register.metrics();
    };
    const plain = await site.script(body, { flags: [] });

    const shared = await site.script(body);

    assert.deepEqual(samplesOf(shared.result), samplesOf(plain.result));
  });

  it('keeps default labels that differ by worker apart, even if they are set late', async t => {
    const site = new Site(t, client);
    const [a, b] = await site.workers(2, async ({ Counter, Gauge, register }) => {
      const jobs = new Counter({ name: 'jobs_total', help: 'h' });
      new Gauge({ name: 'load', help: 'h' }).set(3);
      await new Promise(resolve => setTimeout(resolve, 20));
      register.setDefaultLabels({ id: process.env.WORKER });
      return { count: () => jobs.inc(), get: () => jobs.get() };
    });
    await a.get('count');
    await b.get('count');
    await b.get('count');
    const wanted = { 'jobs_total{id="0"}': 1, 'jobs_total{id="1"}': 2, 'load{id="0"}': 3, 'load{id="1"}': 3 };

    const pages = [await a.samples(), await b.samples(), await site.dump()];
    const { values } = JSON.parse(await a.get('get'));

    assert.deepEqual(pages, [wanted, wanted, wanted]);
    assert.deepEqual(values, [{ value: 1, labels: { id: '0' } }, { value: 2, labels: { id: '1' } }]);
  });

  it('moves what one worker counted before its default labels', async t => {
    const { result } = await new Site(t, client).script(({ Counter, register }) => {
      new Counter({ name: 'starts_total', help: 'h' }).inc();
      register.setDefaultLabels({ app: 'shop' });
      return register.metrics();
    });

    assert.deepEqual(samplesOf(result), { 'starts_total{app="shop"}': 1 });
  });

  it('moves what several workers counted before their default labels, each to its own', async t => {
    const site = new Site(t, client);
    const workers = await site.workers(2, ({ Counter, Histogram, Summary, register }) => {
      const amount = [0.1, 0.7][process.env.WORKER];
      new Counter({ name: 'c', help: 'h' }).inc(amount);
      new Histogram({ name: 'h', help: 'h', buckets: [0.5] }).observe(amount);
      new Summary({ name: 's', help: 'h', percentiles: [0.5] }).observe(4 + Number(process.env.WORKER));
      return { label: () => register.setDefaultLabels({ id: process.env.WORKER }) };
    });

    for (const worker of workers) await worker.get('label');

    assert.deepEqual(await site.dump(), {
      'c{id="0"}': 0.1,
      'c{id="1"}': 0.7,
      ...{ 'h_bucket{id="0",le="0.5"}': 1, 'h_bucket{id="0",le="+Inf"}': 1, 'h_sum{id="0"}': 0.1, 'h_count{id="0"}': 1 },
      ...{ 'h_bucket{id="1",le="0.5"}': 0, 'h_bucket{id="1",le="+Inf"}': 1, 'h_sum{id="1"}': 0.7, 'h_count{id="1"}': 1 },
      ...{ 's{id="0",quantile="0.5"}': 4, 's_sum{id="0"}': 4, 's_count{id="0"}': 1 },
      ...{ 's{id="1",quantile="0.5"}': 5, 's_sum{id="1"}': 5, 's_count{id="1"}': 1 },
    });
  });

  it('moves no count twice when a metric has left its registry and come back', async t => {
    const site = new Site(t, client);

    await site.script(({ Counter, register }) => {
      const jobs = new Counter({ name: 'jobs_total', help: 'h' });
      jobs.inc(5);
      register.clear();
      register.setDefaultLabels({ app: 'first' });
      register.registerMetric(jobs);
      jobs.inc();
      register.setDefaultLabels({ app: 'second' });
    });

    assert.deepEqual(await site.dump(), { jobs_total: 5, 'jobs_total{app="first"}': 1, 'jobs_total{app="second"}': 0 });
  });

  it('loses no count to default labels that are refused', async t => {
    const site = new Site(t, client);

    await site.script(({ Counter, register }) => {
      new Counter({ name: 'jobs_total', help: 'h' }).inc(5);
      register.setDefaultLabels({ 'app-name': 'shop' });
    });

    assert.deepEqual(await site.dump(), { jobs_total: 5 });
  });

  it('counts a total once, although its default labels change during its callback', async t => {
    const site = new Site(t, client);

    await site.script(async ({ Counter, register }) => {
      let total = 10;
      function collect() {
        this.reset();
        if (total > 10) register.setDefaultLabels({ app: 'first' });
        this.inc(total);
      }
      const jobs = new Counter({ name: 'jobs_total', help: 'h', collect });
      await jobs.get();
      total = 12;
      await jobs.get();
      jobs.collect = undefined;
      register.setDefaultLabels({ app: 'second' });
    });

    assert.deepEqual(await site.dump(), { jobs_total: 10, 'jobs_total{app="first"}': 2, 'jobs_total{app="second"}': 0 });
  });

  it("keeps the counts through a new worker's reset, zero and clear, and deletes them at a later reset", async t => {
    const site = new Site(t, client);
    const body = ({ Counter, Histogram, register }) => {
      new Counter({ name: 'jobs_total', help: 'h' });
      register.clear();
      const jobs = new Counter({ name: 'jobs_total', help: 'h' });
      const wait = new Histogram({ name: 'wait', help: 'h', labelNames: ['k'], buckets: [] });
      register.resetMetrics();
      wait.zero({ k: 'v' });
      return {
        count() {
          jobs.inc();
          wait.observe({ k: 'v' }, 2);
        },
        reset: () => register.resetMetrics(),
      };
    };
    const [old] = await site.workers(1, body);
    await old.get('count');
    const [young] = await site.workers(1, body);

    const kept = await young.samples();
    await young.get('reset');
    const reset = await old.samples();

    assert.deepEqual(kept, { jobs_total: 1, 'wait_bucket{k="v",le="+Inf"}': 1, 'wait_sum{k="v"}': 2, 'wait_count{k="v"}': 1 });
    assert.deepEqual(reset, { jobs_total: 0 });
  });

  it("counts nothing twice when each worker's objects are aggregated", async t => {
    const workers = await new Site(t, client).workers(2, ({ Counter, register }) => {
      new Counter({ name: 'jobs_total', help: 'h' }).inc(2);
      return { objects: () => register.getMetricsAsJSON(), single: () => register.getSingleMetricAsString('jobs_total') };
    });
    const objects = await Promise.all(workers.map(async worker => JSON.parse(await worker.get('objects'))));

    const page = await require(client).AggregatorRegistry.aggregate(objects).metrics();

    assert.deepEqual(samplesOf(page), { jobs_total: 4 });
    assert.deepEqual(await workers[0].samples('single'), { jobs_total: 4 });
  });

  it("shows an application's own collectors beside the shared metrics", async t => {
    const { result } = await new Site(t, client).script(({ Counter, Gauge, register }) => {
      class Computed extends Gauge {
        async get() {
          return { ...(await super.get()), values: [{ value: 6 }] };
        }
      }
      new Computed({ name: 'computed', help: 'h' });
      new Counter({ name: 'jobs_total', help: 'h' }).inc();
      register.registerMetric({ name: 'own', get: () => ({ name: 'own', help: 'h', type: 'gauge', values: [{ value: 5 }] }) });
      return register.metrics();
    });

    assert.deepEqual(samplesOf(result), { jobs_total: 1, own: 5, computed: 6 });
  });

  it('counts and logs what only it refuses', async t => {
    const { result, log } = await new Site(t, client).script(({ Counter, register }) => {
      new Counter({ name: 'reserved_total', help: 'h', labelNames: ['__k'] }).inc({ __k: 'v' });
      const jobs = new Counter({ name: 'jobs_total', help: 'h', labelNames: ['k'] });
      jobs.inc({ k: 'v' });
      jobs.inc({ k: 'v' }, NaN);
      jobs.inc({ k: 'v'.repeat(9000) });
      return register.metrics();
    });

    assert.deepEqual(samplesOf(result), { 'jobs_total{k="v"}': 1 });
    assert.match(result, /^shmetrics_errors_total 4$/m);
    assert.match(log, /left off the page.*reserved_total[^]*bad_value[^]*labels_too_long/);
  });
});

it('bounds the cache, and loses nothing that it forgets', async t => {
  const body = async ({ Counter, Gauge, register }) => {
    const jobs = new Counter({ name: 'jobs_total', help: 'h', labelNames: ['k'] });
    const load = new Gauge({ name: 'load', help: 'h', labelNames: ['k'] });
    const child = jobs.labels('kept');
    const padding = 'x'.repeat(4000);
    const count = () => [child.inc(), load.inc({ k: 'kept' })];
    count();
    globalThis.gc();
    const before = process.memoryUsage().heapUsed;
    for (let i = 0; i < 15_000; i++) {
      jobs.inc({ k: padding + i });
      load.labels(padding + i).set(0);
    }
    globalThis.gc();
    const megabytes = (process.memoryUsage().heapUsed - before) / 1e6;
    count();
    return { megabytes, page: (await register.metrics()).replace(/^.*xxx.*\n/gm, '') };
  };

  const { result } = await new Site(t).script(body, { flags: [...PRELOAD, '--expose-gc'], env: { SHMETRICS_SIZE: '1m' } });

  const samples = samplesOf(result.page);
  assert.ok(result.megabytes < 80, `240 MB of labels and keys left ${result.megabytes} MB`);
  assert.deepEqual([samples['jobs_total{k="kept"}'], samples['load{k="kept"}']], [2, 2]);
});

it('serves more metrics than one request to the helper can name', async t => {
  const { result } = await new Site(t).script(({ Counter, register, openMetricsContentType }) => {
    register.setContentType(openMetricsContentType);
    for (let i = 0; i < 500; i++) new Counter({ name: `${'long_'.repeat(20)}${i}_total`, help: 'h' }).inc();
    return register.metrics();
  });

  assert.equal(Object.keys(samplesOf(result)).length, 500);
  assert.equal(result.match(/# EOF/g).length, 1);
});

it('goes on in a new file when the segment is removed', async t => {
  const site = new Site(t);
  const [a, b] = await site.workers(2, ({ Gauge }) => ({ make: () => new Gauge({ name: 'load', help: 'h' }).set(3) }));
  await a.get('make');
  await b.get('metrics');

  fs.rmSync(site.segment);
  await eventually(() => fs.existsSync(site.segment), Boolean);

  assert.deepEqual(await eventually(() => b.samples(), samples => samples.load > 0), { load: 3 });
});
