'use strict';
// Private registries in servers that do not speak HTTP/1.

const assert = require('node:assert/strict');
const http2 = require('node:http2');
const net = require('node:net');
const path = require('node:path');
const { text } = require('node:stream/consumers');
const { describe, it } = require('node:test');
const { Site, samplesOf, eventually, APPS, PRELOAD } = require('./support');

/** Starts two workers. Each is a function that sends it a request, and returns the samples. `log` gives what they have logged. */
async function start(site, protocol) {
  const args = ['--require', path.join(APPS, 'clock.js'), ...PRELOAD, path.join(APPS, 'streams.js'), protocol];
  const servers = await Promise.all([site.start(args), site.start(args)]);
  const workers = servers.map(({ port }) => async request => {
    const session = protocol === 'http2' ? http2.connect(`http://127.0.0.1:${port}`) : undefined;
    const stream = session?.request({ ':method': 'POST' }) ?? net.connect(port, '127.0.0.1');
    stream[session ? 'end' : 'write'](request);
    const answer = await text(stream);
    session?.close();
    return samplesOf(answer);
  });
  return Object.assign(workers, { log: () => servers.map(server => server.child.log).join('') });
}

describe('private registries', { concurrency: 2 }, () => {
  it('shares what an HTTP/2 request has made', async t => {
    const [a, b] = await start(new Site(t), 'http2');
    for (const worker of [a, b]) await worker('pass 11').then(() => worker('count'));
    await b('pass 1');

    const page = await a('lazy');

    assert.deepEqual(page, { lazy_total: 2 });
  });

  it("keeps an HTTP/2 probe's values to itself", async t => {
    const site = new Site(t);
    const [a, b] = await start(site, 'http2');

    const pages = [await a('probe'), await b('probe'), await a('probe')];

    assert.deepEqual(pages, Array(3).fill({ tries_total: 1 }));
    assert.deepEqual(await site.dump(), {});
  });

  it("says so when the first page of a server without HTTP is one worker's", async t => {
    const workers = await start(new Site(t), 'tcp');

    for (const request of ['pass 11', 'count', 'lazy']) await workers[0](request);

    assert.match(await eventually(workers.log, Boolean), /shows only this worker's lazy_total.*at start-up/);
  });

  it('shares what a server without HTTP reads again, in all its workers', async t => {
    const [a, b] = await start(new Site(t), 'tcp');
    for (const worker of [a, b]) await worker('pass 11').then(() => worker('count'));
    for (const request of ['lazy', 'pass 5', 'lazy']) await a(request);
    await b('pass 1');

    const page = await a('lazy');

    assert.deepEqual(page, { lazy_total: 2 });
  });
});
