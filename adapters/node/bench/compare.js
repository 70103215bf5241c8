'use strict';
// Prints the time of each kind of work with the plain client and with shmetrics.
// Arguments name the kinds to run. CLIENT names the client.

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

const TURNS = 3;
const TITLES = {
  inc: '`inc` with a label object',
  observe: "A histogram's `observe` with a label object",
  summary: "A summary's `observe` with a label object",
  labels: '`labels(a, b, c).inc()`',
  plain: '`inc` with no labels',
  scrape: '`clusterMetrics()` of 100,000 series from 4 workers',
  request: 'A request through express-prom-bundle',
};

function measure(work, flags) {
  const folder = fs.mkdtempSync('/dev/shm/shmetrics-bench-');
  const env = { CLIENT: 'prom-client', ...process.env, SHMETRICS_SEGMENT: path.join(folder, 'segment') };
  try {
    return Number(execFileSync(process.execPath, [...flags, path.join(__dirname, 'work.js'), work], { cwd: __dirname, env }));
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

function spell(nanoseconds) {
  const [unit, size] = [['ms', 1e6], ['µs', 1e3]].find(([, size]) => nanoseconds >= size) ?? ['ns', 1];
  return `${Number((nanoseconds / size).toPrecision(3))} ${unit}`;
}

console.log(`Node ${process.versions.node}\n\n| Work | Client | shmetrics | Times as fast |\n|---|---|---|---|`);
for (const work of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(TITLES)) {
  let plain = Infinity;
  let shared = Infinity;
  for (let turn = 0; turn < (work === 'scrape' ? 1 : TURNS); turn++) {
    plain = Math.min(plain, measure(work, []));
    shared = Math.min(shared, measure(work, ['--require', 'shmetrics/register']));
  }
  console.log(`| ${TITLES[work]} | ${spell(plain)} | ${spell(shared)} | ${(plain / shared).toFixed(2)} |`);
}
