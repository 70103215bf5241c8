'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { describe, it } = require('node:test');
const { Site, Server, describeEachClient, samplesOf, eventually, APPS, PRELOAD, ROOT } = require('./support');

const ORDERS = 'orders_total{kind="book"}';

async function order(server, count) {
  const pids = new Set();
  for (let i = 0; i < count; i++) pids.add(await server.get('order'));
  return pids;
}

describeEachClient(client => {
  it("keeps a cluster's totals through kill -9, on the primary's page and the workers'", async t => {
    const primary = await new Site(t, client).start([...PRELOAD, path.join(APPS, 'primary.js'), 'shop.js']);
    const fork = async () => JSON.parse(await primary.get('fork'));
    const [first] = await Promise.all([fork(), fork()]);
    const shop = new Server(first.port);
    await order(shop, 10);
    await primary.get('kill', first.pid);

    const afterKill = await primary.samples();
    await fork();
    await order(shop, 10);
    const pages = [await primary.samples(), await shop.samples(), await shop.samples()];

    assert.deepEqual(afterKill, { [ORDERS]: 10, workers: 1 });
    assert.deepEqual(pages, Array(3).fill({ [ORDERS]: 20, workers: 2 }));
  });

  for (const [when, START_MILLIS] of [['at once', 0], ['after a slow start', 15_000]]) {
    it(`gives the primary the registries that workers have chosen ${when}`, async t => {
      const primary = await new Site(t, client).start([...PRELOAD, path.join(APPS, 'primary.js'), 'private-shop.js'], { env: { START_MILLIS } });

      await Promise.all([primary.get('fork'), primary.get('fork')]);

      assert.deepEqual(await primary.samples(), { before_total: 2, merged_total: 2, after_total: 2 });
    });
  }

  for (const [installed, flags] of [['everywhere', PRELOAD], ['only in the workers', []]]) {
    it(`gives the primary the workers' hand-written collectors, when installed ${installed}`, async t => {
      const site = new Site(t, client);
      // The primary must wait for a slow worker: shmetrics gives up after a second, and the client after five.
      const args = ['--require', path.join(APPS, 'timers.js'), ...flags, path.join(APPS, 'primary.js'), 'collector-shop.js'];
      const primary = await site.start(args, { env: { FILE: site.segment, TIMER_FACTOR: '60' } });
      await Promise.all([primary.get('fork'), primary.get('fork')]);

      const samples = await primary.samples();

      assert.deepEqual(samples, { pool: 6, starts_total: 2 });
    });
  }

  it('gives each thread its own share, and counts the process once', async t => {
    const { result } = await new Site(t, client).script(async ({ register, WorkerRegistry }) => {
      const { Worker } = require('node:worker_threads');
      async function start() {
        const thread = new Worker('./test/apps/helper-task.js');
        await require('node:events').once(thread, 'message');
        return thread;
      }
      const threads = await Promise.all([start(), start(), start()]);
      const three = await (WorkerRegistry ? new WorkerRegistry().workerMetrics() : register.metrics());
      const memory = process.memoryUsage.rss();
      await Promise.all(threads.map(thread => thread.terminate()));
      const none = await register.metrics();
      const successor = await start();
      const one = await register.metrics();
      await successor.terminate();
      return { pages: [three, none, one], memory };
    });

    const pages = result.pages.map(samplesOf);

    assert.deepEqual(pages.map(page => [page.tasks_total, page.load]), [[9, 30], [9, undefined], [12, 10]]);
    assert.deepEqual(pages.map(page => page.process_resident_memory_bytes > 0), [true, false, true]);
    assert.ok(pages[0].process_resident_memory_bytes < 1.5 * result.memory, `${pages[0].process_resident_memory_bytes} is above ${result.memory}`);
  });

  it('passes install() on to threads, and to forked and spawned children', async t => {
    const site = new Site(t, client);
    const body = async ({ register }) => {
      require('shmetrics').install(process.env.FILE);
      const { fork, spawn } = require('node:child_process');
      const { once } = require('node:events');
      const task = 'test/apps/helper-task.js';
      const children = [fork(task, { silent: true, execArgv: [] }), spawn(process.execPath, [task])];
      const thread = new (require('node:worker_threads').Worker)(`./${task}`);
      await Promise.all([once(thread, 'message'), ...children.map(child => once(child.stdout, 'data'))]);
      await thread.terminate();
      const alive = await register.metrics();
      await Promise.all(children.map(child => child.kill('SIGKILL') && once(child, 'exit')));
      return [alive, await register.metrics()];
    };

    const { result } = await site.script(body, { flags: [], env: { SHMETRICS_SEGMENT: '', FILE: site.segment } });

    assert.deepEqual(result.map(samplesOf).map(page => [page.tasks_total, page.load]), [[9, 20], [9, undefined]]);
  });
});

describe('servers', { concurrency: 2 }, () => {
  it('keeps the totals through pm2 reload, which is no restart', async t => {
    const site = new Site(t);
    const output = path.join(site.folder, 'output');
    fs.writeFileSync(output, '');
    const env = { CLIENT: 'prom-client', SHMETRICS_SEGMENT: site.segment, SHMETRICS_CLEAR_ON_RESTART: 'all' };
    const app = { name: 'shop', script: path.join(APPS, 'shop.js'), cwd: ROOT, instances: 2, exec_mode: 'cluster', node_args: '--require shmetrics/register', env };
    // By default, PM2 ends the old worker after three seconds, even if the new one does not listen yet.
    const options = { listen_timeout: 60_000, out_file: output, merge_logs: true };
    const ecosystem = path.join(site.folder, 'ecosystem.json');
    fs.writeFileSync(ecosystem, JSON.stringify({ apps: [{ ...app, ...options }] }));
    // Without this file and these variables, PM2 asks its makers for the latest version.
    fs.writeFileSync(path.join(site.folder, 'touch'), '');
    const pm2Env = { PM2_HOME: site.folder, HOME: site.folder, PM2_DISCRETE_MODE: 'true', PM2_DISABLE_VERSION_CHECK: 'true', SHMETRICS_SEGMENT: '' };
    const pm2 = (...args) => site.run([require.resolve('pm2/bin/pm2'), ...args], { env: pm2Env });
    site.cleanUps.push(() => pm2('kill'));
    await pm2('start', ecosystem);
    const ports = await eventually(() => fs.readFileSync(output, 'utf8').match(/^\d+$/gm), ports => ports?.length === 2);
    const shop = new Server(ports[0]);
    const oldPids = await order(shop, 10);

    await pm2('reload', 'shop');
    const newPids = await order(shop, 10);

    assert.deepEqual([...newPids].filter(pid => oldPids.has(pid)), []);
    assert.deepEqual(await eventually(() => shop.samples(), samples => samples.workers === 2), { [ORDERS]: 20, workers: 2 });
  });

  it('answers a scrape while another worker is in a busy loop', async t => {
    const [busy, free] = await new Site(t).workers(2, ({ Counter }) => {
      const spins = new Counter({ name: 'spins_total', help: 'h' });
      return {
        spin() {
          for (;;) spins.inc();
        },
      };
    });
    busy.get('spin').catch(() => {});
    const first = await eventually(() => free.samples(), samples => samples.spins_total > 0);

    const second = await eventually(() => free.samples(), samples => samples.spins_total > first.spins_total);

    assert.ok(second.spins_total > first.spins_total, `${second.spins_total} follows ${first.spins_total}`);
  });

  it("shows a hand-written collector's last values while a worker is stuck", async t => {
    const site = new Site(t);
    const primary = await site.start([...PRELOAD, path.join(APPS, 'primary.js'), 'collector-shop.js']);
    const { pid } = JSON.parse(await primary.get('fork'));
    site.cleanUps.push(() => primary.get('kill', pid));
    await eventually(() => primary.samples(), samples => samples.pool === 3);
    process.kill(pid, 'SIGSTOP');

    const samples = await primary.samples();

    assert.deepEqual(samples, { pool: 3, starts_total: 1 });
    assert.match(await eventually(() => primary.child.log, Boolean), /A worker has not answered/);
  });

  it('stores no series whose labels a terminated thread had half given', async t => {
    const site = new Site(t);

    await site.script(async () => {
      const thread = new (require('node:worker_threads').Worker)('./test/apps/stalled-task.js');
      await require('node:events').once(thread, 'message');
      await thread.terminate();
    });

    assert.deepEqual(await site.dump(), {});
  });

  for (const [library, app, wanted] of [
    ['express-prom-bundle', 'express-shop.js', { 'http_request_duration_seconds_count{method="GET",path="/order",status_code="200"}': 5, up: 1 }],
    ['fastify-metrics', 'fastify-shop.js', { 'http_request_summary_seconds_count{method="GET",route="/order",status_code="200"}': 5 }],
  ]) {
    it(`gives ${library} the totals`, async t => {
      const site = new Site(t);
      const [a, b] = await Promise.all([1, 2].map(() => site.start([...PRELOAD, path.join(APPS, app)])));
      await order(a, 2);
      await order(b, 3);
      await b.get('metrics');

      const samples = await a.samples();

      assert.deepEqual(Object.fromEntries(Object.keys(wanted).map(key => [key, samples[key]])), wanted);
    });
  }
});
