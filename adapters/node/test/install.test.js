'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { describe, it } = require('node:test');
const { Site, describeEachClient, samplesOf, eventually, APPS, PRELOAD, ROOT } = require('./support');

const PACKAGE = path.join(ROOT, 'node_modules/shmetrics');
const LIBRARIES = { NODE_PATH: path.join(ROOT, 'node_modules') };

function copyOfClient(site, changes = {}) {
  const folder = path.join(site.folder, 'renamed');
  fs.cpSync(path.join(ROOT, 'node_modules/prom-client'), folder, { recursive: true });
  fs.writeFileSync(path.join(folder, 'package.json'), JSON.stringify({ ...require('prom-client/package.json'), ...changes }));
  return folder;
}

function bundle(site, options) {
  const outfile = path.join(site.folder, options.format === 'esm' ? 'bundle.mjs' : 'bundle.js');
  require('esbuild').buildSync({ entryPoints: [path.join(APPS, 'bundled.js')], bundle: true, minify: true, platform: 'node', outfile, ...options });
  return outfile;
}

describeEachClient(client => {
  it('changes a client that is imported', async t => {
    const site = new Site(t, client);
    await site.run(['--import', 'shmetrics/register', path.join(APPS, 'module.mjs')]);

    const { output, log } = await site.run([...PRELOAD, path.join(APPS, 'module.mjs')]);

    assert.deepEqual({ samples: samplesOf(output), log }, { samples: { runs_total: 2 }, log: '' });
  });

  it('refuses an install() after the first metric', async t => {
    const late = ({ Counter }) => {
      new Counter({ name: 'early_total', help: 'h' });
      require('shmetrics').install();
    };

    const run = new Site(t, client).script(late, { flags: [] });

    await assert.rejects(run, /InstallError: shmetrics cannot start: the metric early_total was made before install\(\)/);
  });
});

describe('install', { concurrency: 2 }, () => {
  it('changes nothing when it is only required', async t => {
    const site = new Site(t);
    const body = ({ Counter, register }) => {
      require('shmetrics');
      new Counter({ name: 'runs_total', help: 'h' }).inc();
      return register.metrics();
    };

    const { result } = await site.script(body, { flags: [] });

    assert.equal(result, '# HELP runs_total h\n# TYPE runs_total counter\nruns_total 1\n');
    assert.deepEqual(fs.readdirSync(site.folder), []);
  });

  it('refuses the page of a private metric from before install()', async t => {
    const late = ({ Counter, Registry }) => {
      const registry = new Registry();
      new Counter({ name: 'early_total', help: 'h', registers: [registry] });
      require('shmetrics').install();
      return registry.metrics();
    };

    await assert.rejects(new Site(t).script(late, { flags: [] }), /the metric early_total was made before install\(\)/);
  });

  it('takes the same segment again, and refuses another', async t => {
    const body = () => {
      require('shmetrics').install(process.env.SHMETRICS_SEGMENT);
      require('shmetrics').install(`${process.env.SHMETRICS_SEGMENT}-other`);
    };

    await assert.rejects(new Site(t).script(body), /counts into .*segment already, and cannot change to .*segment-other/);
  });

  for (const [fault, env, message] of [
    ['no segment', { SHMETRICS_SEGMENT: '' }, /InstallError.*set SHMETRICS_SEGMENT/],
    ['a missing folder', { SHMETRICS_SEGMENT: path.join(APPS, 'missing/segment') }, /InstallError.*missing\/segment.*no such file/i],
    ['a bad size', { SHMETRICS_SIZE: 'large' }, /InstallError.*SHMETRICS_SIZE/],
  ]) {
    it(`does not start with ${fault}`, async t => {
      await assert.rejects(new Site(t).script(() => {}, { env }), message);
    });
  }

  it('does not start with an unsupported client', async t => {
    const site = new Site(t);
    const env = { ...LIBRARIES, CLIENT: copyOfClient(site, { version: '14.2.0' }) };

    await assert.rejects(site.script(() => {}, { env }), /InstallError.*is prom-client 14\.2\.0\. Use prom-client 15/);
  });

  it("does not start with Platformatic's fork of the client", async t => {
    const run = new Site(t, '@platformatic/prom-client').script(() => {});

    await assert.rejects(run, /InstallError.*is @platformatic\/prom-client 1\.0\.0\. Use prom-client 15/);
  });

  it('shares two copies of the client, and keeps their pages apart', async t => {
    const site = new Site(t);
    const env = { ...LIBRARIES, COPY: copyOfClient(site) };
    const body = first => {
      const clients = [first, require(process.env.COPY)];
      clients.forEach(({ Counter }, i) => new Counter({ name: 'runs_total', help: 'h' }).inc(10 ** i));
      return Promise.all(clients.map(({ register }) => register.metrics()));
    };
    await site.script(body, { env });

    const { result } = await site.script(body, { env });

    assert.deepEqual(result.map(samplesOf), [{ runs_total: 2 }, { runs_total: 20 }]);
  });

  it('says what to do about a bundled client', async t => {
    const site = new Site(t);

    const { log } = await site.run([...PRELOAD, bundle(site, {})]);

    assert.match(log, /bundle\.js has its own copy of the client.*Mark prom-client.*as external/);
  });

  it('says what to do about a client that is bundled into a module', async t => {
    const site = new Site(t);
    const banner = { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" };

    const { log } = await site.run([...PRELOAD, bundle(site, { format: 'esm', banner })]);

    assert.match(log, /No prom-client has been loaded.*Mark prom-client.*as external/);
  });

  it('says that it has no client while a server still runs', async t => {
    const server = new Site(t).spawn(['--require', path.join(APPS, 'timers.js'), ...PRELOAD, '-e', 'process.stdin.resume()'], { env: { TIMER_FACTOR: '0.01' } });

    const log = await eventually(() => server.log, Boolean);

    assert.match(log, /No prom-client has been loaded/);
  });

  it('shares a bundle whose client is external', async t => {
    const site = new Site(t);

    const { log } = await site.run([...PRELOAD, bundle(site, { external: ['prom-client'] })], { env: LIBRARIES });

    assert.deepEqual({ samples: await site.dump(), log }, { samples: { runs_total: 1 }, log: '' });
  });

  it('lets a child that inherits NODE_OPTIONS start in another folder', async t => {
    const body = () => require('node:child_process').execFileSync(process.execPath, ['-p', '1 + 1'], { cwd: '/', encoding: 'utf8' });

    const run = await new Site(t).script(body, { flags: [], env: { NODE_OPTIONS: '--require shmetrics/register' } });

    assert.deepEqual(run, { result: '2\n', log: '' });
  });

  it('takes --require shmetrics for the preload', async t => {
    const site = new Site(t);

    await site.script(({ Counter }) => new Counter({ name: 'runs_total', help: 'h' }).inc(), { flags: ['--require', 'shmetrics'] });

    assert.deepEqual(await site.dump(), { runs_total: 1 });
  });

  it('is silent in a process that only starts others', async t => {
    const { log } = await new Site(t).run([...PRELOAD, '-e', 'require("node:child_process").spawn("true")']);

    assert.equal(log, '');
  });

  it('ships its platform, its notices and no script', () => {
    const { os, cpu, libc, scripts } = require('shmetrics/package.json');
    const isGlibc = 'glibcVersionRuntime' in process.report.getReport().header;

    assert.deepEqual({ os, cpu, libc, scripts }, { os: ['linux'], cpu: [process.arch], libc: [isGlibc ? 'glibc' : 'musl'], scripts: undefined });
    assert.match(fs.readFileSync(path.join(PACKAGE, 'THIRD-PARTY-NOTICES'), 'utf8'), /github\.com\/prometheus\/common/);
  });
});
