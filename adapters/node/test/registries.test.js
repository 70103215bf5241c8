'use strict';

const assert = require('node:assert/strict');
const { it } = require('node:test');
const { Site, describeEachClient, samplesOf, eventually, PRELOAD } = require('./support');

describeEachClient(client => {
  it("shares a server's private registry, and keeps it off the default page", async t => {
    const [a, b] = await new Site(t, client).workers(2, async ({ Registry, Counter }) => {
      await new Promise(setImmediate);
      const registry = new Registry();
      const given = new Counter({ name: 'given_total', help: 'h', registers: [registry] });
      const added = new Counter({ name: 'added_total', help: 'h', registers: [] });
      given.inc();
      added.inc();
      registry.registerMetric(added);
      return { count: () => [given.inc(), added.inc()], private: () => registry.metrics() };
    });
    await a.get('count');
    await a.kill();

    const pages = [await b.samples('private'), await b.samples()];

    assert.deepEqual(pages, [{ given_total: 3, added_total: 3 }, {}]);
  });

  it('shares a registry that the first request makes, be that a scrape', async t => {
    const [a, b] = await new Site(t, client).workers(2, ({ Registry, Histogram, Summary }) => {
      let made;
      function make() {
        const registers = [new Registry()];
        const options = { help: 'h', registers, buckets: [1], percentiles: [0.5] };
        return { registry: registers[0], metrics: [new Histogram({ name: 'h', ...options }), new Summary({ name: 's', ...options })] };
      }
      return { count: () => (made ??= make()).metrics.forEach(metric => metric.observe(2)), private: () => (made ??= make()).registry.metrics() };
    });
    await a.get('count');
    await a.get('metrics');

    const samples = await b.samples('private');

    assert.deepEqual(samples, { 'h_bucket{le="1"}': 0, 'h_bucket{le="+Inf"}': 1, h_sum: 2, h_count: 1, 's{quantile="0.5"}': 2, s_sum: 2, s_count: 1 });
  });

  it('shares a registry that the very first scrape makes, once another request uses it', async t => {
    const site = new Site(t, client);
    const [worker] = await site.workers(1, ({ Registry, Counter }) => {
      let jobs;
      return {
        private() {
          jobs ??= new Counter({ name: 'jobs_total', help: 'h', registers: [new Registry()] });
          return jobs.registers[0].metrics();
        },
        count: () => jobs.inc(),
      };
    });
    await worker.get('private');

    await worker.get('count');

    assert.deepEqual(await site.dump(), { jobs_total: 1 });
  });

  it('shows a metric that only another worker has made', async t => {
    const [a, b] = await new Site(t, client).workers(2, ({ Registry, Counter, register }) => {
      const registry = new Registry();
      new Counter({ name: 'first_total', help: 'h', registers: [registry] });
      return {
        make() {
          new Counter({ name: 'late_default_total', help: 'h' }).inc();
          new Counter({ name: 'late_private_total', help: 'h', registers: [registry] }).inc();
        },
        private: () => registry.metrics(),
        objects: () => register.getMetricsAsJSON(),
      };
    });
    await a.get('make');

    const pages = [await b.samples(), await b.samples('private')];
    const objects = JSON.parse(await b.get('objects'));

    assert.deepEqual(pages, [{ late_default_total: 1 }, { first_total: 0, late_private_total: 1 }]);
    assert.deepEqual(objects, [{ name: 'late_default_total', help: 'h', type: 'counter', values: [{ value: 1, labels: {} }], aggregator: 'first' }]);
  });

  it("keeps a probe's values to itself, even under a shared metric's name", async t => {
    const site = new Site(t, client);
    const workers = await site.workers(2, ({ Registry, Counter, Gauge }) => {
      new Counter({ name: 'tries_total', help: 'h' }).inc(100);
      return {
        async probe(value) {
          const registers = [new Registry()];
          new Counter({ name: 'tries_total', help: 'h', registers }).inc();
          new Counter({ name: 'bytes_total', help: 'h', registers }).inc(5);
          const seconds = new Gauge({ name: 'probe_seconds', help: 'h', registers });
          await new Promise(resolve => setTimeout(resolve, 10));
          seconds.set(Number(value));
          return registers[0].metrics();
        },
      };
    });

    const pages = await Promise.all([0, 1, 2, 3, 4, 5].map(i => workers[i % 2].samples('probe', i)));
    pages.push(await workers[0].samples('probe', 6));

    assert.deepEqual(pages, pages.map((_, i) => ({ tries_total: 1, bytes_total: 5, probe_seconds: i })));
    assert.deepEqual(await site.dump(), { tries_total: 200 });
    assert.deepEqual(workers.map(worker => worker.child.log), ['', '']);
  });

  it('takes back a probe that failed before its page, once the next one comes', async t => {
    const site = new Site(t, client);
    const body = ({ Registry, Gauge }) => ({
      probe(value) {
        const registers = [new Registry()];
        new Gauge({ name: 'probe_seconds', help: 'h', registers }).set(Number(value));
        return value === '9' ? 'failed' : registers[0].metrics();
      },
    });
    const [a, b] = await site.workers(2, body);
    await a.get('probe', 9);

    const pages = [await a.samples('probe', 1), await b.samples('probe', 2)];

    assert.deepEqual(pages, [{ probe_seconds: 1 }, { probe_seconds: 2 }]);
    assert.deepEqual(await site.dump(), {});
  });

  it('keeps the counts of a lazy registry whose name a probe repeats', async t => {
    const [worker] = await new Site(t, client).workers(1, ({ Registry, Counter }) => {
      const make = () => new Counter({ name: 'tries_total', help: 'h', registers: [new Registry()] });
      let lasting;
      return { count: () => (lasting ??= make()).inc(), probe: () => make().registers[0].metrics(), private: () => lasting.registers[0].metrics() };
    });

    for (const route of ['count', 'probe', 'count', 'probe', 'count']) await worker.get(route);

    assert.deepEqual(await worker.samples('private'), { tries_total: 3 });
  });

  it('lets go of the registries that requests make', async t => {
    const body = ({ Registry, Counter, register }) => {
      new Counter({ name: 'shared_total', help: 'h' });
      const references = [];
      return {
        async probe() {
          const registry = new Registry();
          const counter = new Counter({ name: 'tries_total', help: 'h', registers: [registry] });
          const merged = Registry.merge([register, registry]);
          references.push(...[registry, counter, merged].map(object => new WeakRef(object)));
          return merged.metrics();
        },
        kept() {
          globalThis.gc();
          return references.filter(reference => reference.deref()).length;
        },
      };
    };
    const [worker] = await new Site(t, client).workers(1, body, { flags: [...PRELOAD, '--expose-gc'] });
    for (let i = 0; i < 5; i++) await worker.get('probe');

    const kept = await eventually(() => worker.get('kept'), count => count === '0');

    assert.equal(kept, '0');
  });

  it("shows a batch script's own values in each run, and leaves nothing", async t => {
    const site = new Site(t, client);
    const batch = async ({ Registry, Counter, Summary }) => {
      const registers = [new Registry()];
      new Counter({ name: 'rows_total', help: 'h', registers }).inc(4);
      const wait = new Summary({ name: 'wait', help: 'h', registers, percentiles: [0.5] });
      for (let i = 0; i < 2000; i++) wait.observe(3);
      await new Promise(resolve => setTimeout(resolve, 10));
      return registers[0].metrics();
    };
    await site.script(batch);

    const { result } = await site.script(batch);

    assert.deepEqual(samplesOf(result), { rows_total: 4, 'wait{quantile="0.5"}': 3, wait_sum: 6000, wait_count: 2000 });
    assert.deepEqual(await site.dump(), {});
  });

  it('shares what a script counts and never reads', async t => {
    const site = new Site(t, client);

    await site.script(({ Registry, Counter }) => new Counter({ name: 'rows_total', help: 'h', registers: [new Registry()] }).inc(4));

    assert.deepEqual(await site.dump(), { rows_total: 4 });
  });

  it("keeps the values of a server's jobs to each job", async t => {
    const site = new Site(t, client);
    const [worker] = await site.workers(1, ({ Registry, Counter }) => {
      async function job() {
        const registry = new Registry();
        new Counter({ name: 'rows_total', help: 'h', registers: [registry] }).inc(4);
        console.error(await registry.metrics());
      }
      process.on('SIGUSR2', () => job().then(job));
    });
    await worker.get('metrics');

    worker.child.kill('SIGUSR2');
    const lines = await eventually(() => worker.child.log.match(/^rows_total.*/gm), lines => lines?.length === 2);

    assert.deepEqual(lines, ['rows_total 4', 'rows_total 4']);
    assert.deepEqual(await site.dump(), {});
  });

  it("pushes the worker's own values, from any registry", async t => {
    const [a] = await new Site(t, client).workers(2, ({ Registry, Counter, Gauge, Histogram, Summary, Pushgateway, register }) => {
      const registry = new Registry();
      const options = { help: 'h', registers: [register, registry], buckets: [1], percentiles: [0.5] };
      new Counter({ name: 'c', ...options }).inc();
      new Gauge({ name: 'g', ...options }).set(2);
      new Histogram({ name: 'h', ...options }).observe(3);
      new Summary({ name: 's', ...options }).observe(4);
      const gateway = require('node:http').createServer((request, response) => request.pipe(response));
      gateway.listen(0, '127.0.0.1');
      // Node's default agent would end a push after five seconds.
      const to = source => new Pushgateway(`http://127.0.0.1:${gateway.address().port}`, { agent: false }, source);
      return {
        push: async () => (await to(register).push({ jobName: 'j' })).body,
        pushAdd: async () => (await to(registry).pushAdd({ jobName: 'j' })).body,
      };
    });
    const own = { c: 1, g: 2, 'h_bucket{le="1"}': 0, 'h_bucket{le="+Inf"}': 1, h_sum: 3, h_count: 1, 's{quantile="0.5"}': 4, s_sum: 4, s_count: 1 };

    const pushed = [await a.samples('push'), await a.samples('pushAdd')];

    assert.deepEqual(pushed, [own, own]);
    assert.equal((await a.samples()).c, 2);
  });

  it('keeps two registries with one metric name apart, in whatever order workers fill them', async t => {
    const [a, b] = await new Site(t, client).workers(2, ({ Registry, Counter }) => {
      const registries = [new Registry(), new Registry()];
      const count = (name, i) => new Counter({ name, help: 'h', registers: [registries[i]] }).inc(10 ** i);
      count('early_total', 0);
      count('early_total', 1);
      return { count: i => count('late_total', i), private: i => registries[i].metrics() };
    });
    for (const [worker, i] of [[a, 0], [b, 1], [b, 0], [a, 1]]) await worker.get('count', i);

    const pages = [await a.samples('private', 0), await b.samples('private', 1)];

    assert.deepEqual(pages, [{ early_total: 2, late_total: 2 }, { early_total: 20, late_total: 20 }]);
  });

  it('says so when a lasting registry repeats a name too late to be shared', async t => {
    const [worker] = await new Site(t, client).workers(1, ({ Registry, Counter }) => {
      new Counter({ name: 'jobs_total', help: 'h' });
      let late;
      return { late: () => (late ??= new Counter({ name: 'jobs_total', help: 'h', registers: [new Registry()] })).registers[0].metrics() };
    });
    await worker.get('late');

    await worker.get('late');

    assert.match(await eventually(() => worker.child.log, Boolean), /shows only this worker's jobs_total/);
  });

  it('merges registries at start-up and in a scrape, each with its default labels', async t => {
    const [a] = await new Site(t, client).workers(2, ({ Registry, Counter, register }) => {
      const registry = new Registry();
      new Counter({ name: 'default_total', help: 'h' }).inc();
      new Counter({ name: 'private_total', help: 'h', registers: [registry] }).inc(2);
      const early = Registry.merge([register, registry]);
      early.setDefaultLabels({ made: 'early' });
      return {
        early: () => early.metrics(),
        late() {
          const late = Registry.merge([register, registry]);
          late.setDefaultLabels({ app: 'shop' });
          return late.metrics();
        },
      };
    });

    const pages = [await a.samples('early'), await a.samples('late'), await a.samples()];

    assert.deepEqual(pages, [
      { 'default_total{made="early"}': 2, 'private_total{made="early"}': 4 },
      { 'default_total{app="shop"}': 2, 'private_total{app="shop"}': 4 },
      { default_total: 2 },
    ]);
  });
});
