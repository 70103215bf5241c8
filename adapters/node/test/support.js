'use strict';
// Running pieces of an application in processes of their own, with the installed package.

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const readline = require('node:readline');
const { describe } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');

const ROOT = path.join(__dirname, '..');
const APPS = path.join(__dirname, 'apps');
const PRELOAD = ['--require', 'shmetrics/register'];
const CLIENTS = Number.parseInt(process.versions.node) >= 22 ? ['prom-client', '@prometheus-io/client'] : ['prom-client'];
const PATIENCE_MILLIS = 60_000;

function describeEachClient(body) {
  for (const client of CLIENTS) describe(client, { concurrency: 2 }, () => body(client));
}

/** Returns a page's samples by their names and sorted labels, as in `jobs{a="1",b="2"}`. It fails on a repeated one. */
function samplesOf(page) {
  const samples = {};
  for (const line of page.split('\n').filter(line => line && line[0] !== '#' && !line.startsWith('shmetrics_'))) {
    const [, name, labels = '', value] = /^([^ {]+)(?:\{((?:[^"}]|"(?:[^"\\]|\\.)*")*)\})? (\S+)/.exec(line);
    const pairs = (labels.match(/\w+="(?:[^"\\]|\\.)*"/g) ?? []).filter(pair => !/^\w+=""$/.test(pair)).sort();
    const key = pairs.length > 0 ? `${name}{${pairs}}` : name;
    if (key in samples) throw new Error(`${key} is twice on the page:\n${page}`);
    samples[key] = Number(value.replace('Inf', 'Infinity'));
  }
  return samples;
}

/** Returns the first result that satisfies isReady, or the last one if none does in time. */
async function eventually(read, isReady) {
  const deadline = Date.now() + PATIENCE_MILLIS;
  for (;;) {
    const result = await read();
    if (isReady(result) || Date.now() > deadline) return result;
    await sleep(50);
  }
}

/** One test's segment and processes, which all end with the test. */
class Site {
  #children = [];

  constructor(t, client = 'prom-client') {
    this.folder = fs.mkdtempSync(path.join(os.tmpdir(), 'shmetrics-node-'));
    this.segment = path.join(this.folder, 'segment');
    this.env = { PATH: process.env.PATH, CLIENT: client, SHMETRICS_SEGMENT: this.segment, SHMETRICS_SIZE: '4m' };
    this.cleanUps = [];
    t.after(async () => {
      for (const cleanUp of this.cleanUps) await cleanUp();
      for (const child of this.#children) child.kill('SIGKILL');
      await Promise.all(this.#children.map(child => child.ended));
      // A helper that is just starting can still add its socket. Unlike rmSync, rm then lists the folder again.
      await fs.promises.rm(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  spawn(args, { env = {}, program = process.execPath } = {}) {
    const child = spawn(program, args, { cwd: ROOT, env: { ...this.env, ...env }, timeout: 3 * PATIENCE_MILLIS });
    child.log = '';
    child.stderr.on('data', text => (child.log += text));
    child.ended = once(child, 'close');
    this.#children.push(child);
    return child;
  }

  /** Runs Node, or another program, to its end. */
  async run(args, options) {
    const child = this.spawn(args, options);
    let output = '';
    child.stdout.setEncoding('utf8').on('data', text => (output += text));
    const [status] = await child.ended;
    return { status, output, log: child.log };
  }

  /** Runs body(client) as a script. Its result comes back as JSON, and a failure as an error. */
  async script(body, { flags = PRELOAD, env } = {}) {
    const source = `Promise.resolve((${body})(require(process.env.CLIENT))).then(result => console.log(JSON.stringify(result ?? null)))`;
    const { status, output, log } = await this.run([...flags, '-e', source], { env });
    if (status !== 0) throw new Error(`the script ended with ${status}: ${log}`);
    return { result: JSON.parse(output), log };
  }

  /** Starts a server whose first line is its port. */
  async start(args, options) {
    const child = this.spawn(args, options);
    const lines = readline.createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const { value: port } = await lines.next();
    if (!port) throw new Error(`the server did not start: ${await child.ended} ${child.log}`);
    return new Server(port, child);
  }

  /** Starts servers that each have a port, so that a test chooses who answers. body(client) returns their routes. */
  workers(count, body, { flags = PRELOAD } = {}) {
    const source = `require(${JSON.stringify(path.join(APPS, 'serve.js'))})((${body})(require(process.env.CLIENT)))`;
    return Promise.all(Array.from({ length: count }, (_, i) => this.start([...flags, '-e', source], { env: { WORKER: `${i}` } })));
  }

  /** Returns the samples that privileged shows. */
  async dump() {
    const { status, output, log } = await this.run(['dump', '--segment', this.segment], { program: path.join(ROOT, 'node_modules/shmetrics/privileged') });
    if (status !== 0) throw new Error(`privileged ended with ${status}: ${log}`);
    return samplesOf(output.replace(/^nodejs_last_scrape_timestamp_seconds.*/gm, ''));
  }
}

class Server {
  constructor(port, child) {
    this.port = port;
    this.child = child;
  }

  /** Each request has its own connection, so that a cluster spreads them. */
  async get(route, argument = '') {
    const url = `http://127.0.0.1:${this.port}/${route}?${argument}`;
    const [response] = await once(require('node:http').get(url, { agent: false }), 'response');
    const body = await require('node:stream/consumers').text(response);
    if (response.statusCode !== 200) throw new Error(`${url} gave ${response.statusCode}: ${body}`);
    return body;
  }

  async samples(route = 'metrics', argument = '') {
    return samplesOf(await this.get(route, argument));
  }

  async kill() {
    this.child.kill('SIGKILL');
    await this.child.ended;
  }
}

module.exports = { Site, Server, describeEachClient, samplesOf, eventually, APPS, PRELOAD, ROOT };
