'use strict';

const assert = require('node:assert/strict');
const path = require('node:path');
const { it } = require('node:test');
const { Site, describeEachClient, samplesOf, APPS, PRELOAD } = require('./support');

const SEEDS = process.env.SHMETRICS_STRESS ? 100 : 3;

async function eventsOf(site, flags, args) {
  const { status, output, log } = await site.run([...flags, path.join(APPS, 'random-calls.js'), ...args]);
  assert.deepEqual({ status, log }, { status: 0, log: '' });
  return JSON.parse(output).map(event => ('page' in event ? { ...event, page: samplesOf(event.page) } : event));
}

describeEachClient(client => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const kind = seed % 3 === 0 ? 'private' : 'default';
    it(`gives the plain client's pages and errors in a ${kind} registry, with seed ${seed}`, async t => {
      const site = new Site(t, client);
      const wanted = await eventsOf(site, [], [seed, kind]);

      const got = await eventsOf(site, PRELOAD, [seed, kind]);

      wanted.forEach((event, i) => assert.deepEqual(got[i], event));
      assert.equal(got.length, wanted.length);
    });
  }
});
