'use strict';
// How often collect() callbacks run. The workers' clocks are the test's.

const assert = require('node:assert/strict');
const path = require('node:path');
const { describe, it } = require('node:test');
const { Site, APPS, PRELOAD } = require('./support');

const flags = ['--require', path.join(APPS, 'clock.js'), ...PRELOAD];

function app({ Gauge, Registry, AggregatorRegistry }) {
  const { pass, spend } = require('./test/apps/clock');
  const calls = { query: 0, slow: 0 };
  const other = new Registry();
  let last = Date.now();
  const gauge = (name, collect, options) => new Gauge({ name, help: 'h', collect, ...options });
  gauge('query', async () => void calls.query++);
  gauge('slow', () => spend(50, calls.slow++));
  gauge('other', () => {}, { registers: [other] });
  gauge('seconds_since_last_call', function () {
    this.set((Date.now() - last) / 1000);
    last = Date.now();
  });
  const oldest = gauge('oldest', async () => oldest.set(Date.now() / 1000), { aggregator: 'min' });
  return { pass, calls: () => calls, now: () => Date.now() / 1000, other: () => other.metrics(), cluster: () => new AggregatorRegistry().clusterMetrics() };
}

async function start(t) {
  const workers = await new Site(t).workers(2, app, { flags });
  const pass = seconds => Promise.all(workers.map(worker => worker.get('pass', seconds)));
  const queries = () => Promise.all(workers.map(async worker => JSON.parse(await worker.get('calls')).query));
  /** Scrapes the first worker after each gap, and returns the last page. */
  async function scrape(gaps, route) {
    let samples;
    for (const gap of gaps) samples = await pass(gap).then(() => workers[0].samples(route));
    return { ...samples, age: (await workers[0].get('now')) - samples.oldest };
  }
  return { workers, pass, queries, scrape };
}

describe('collect()', { concurrency: 2 }, () => {
  it('runs every 15 seconds if it is slow or async, and no scrape is seen', async t => {
    const { workers, pass } = await start(t);
    await pass(5);
    const before = JSON.parse(await workers[0].get('calls'));

    await pass(60);
    const after = JSON.parse(await workers[0].get('calls'));

    assert.deepEqual([after.query - before.query, after.slow - before.slow], [4, 4]);
  });

  for (const [scraper, gaps, route] of [
    ['a scraper', [60, 60], 'metrics'],
    ['a pair of scrapers', [10, 20], 'metrics'],
    ['a scraper of clusterMetrics()', [30, 30], 'cluster'],
  ]) {
    it(`runs once in each worker, just before each scrape by ${scraper}`, async t => {
      const { queries, scrape } = await start(t);
      await scrape([...gaps, ...gaps, ...gaps, ...gaps], route);
      const before = await queries();

      const page = await scrape(gaps, route);
      const after = await queries();

      assert.deepEqual(after, before.map(count => count + 2));
      assert.equal(page.age, 1);
      assert.equal(page.seconds_since_last_call, 2 * gaps[1]);
    });
  }

  it("does not follow another registry's scrapes", async t => {
    const { queries, scrape } = await start(t);
    await scrape([5, 5, 5], 'other');
    const before = await queries();

    await scrape([5, 5, 5, 5, 5, 5], 'other');

    assert.deepEqual(await queries(), before.map(count => count + 2));
  });

  it('goes on when the scrapes end', async t => {
    const { pass, scrape } = await start(t);
    await scrape([30, 30, 30, 30]);
    await pass(300);

    const page = await scrape([7]);

    assert.ok(page.age <= 15, `a value is ${page.age} seconds old`);
  });
});
