'use strict';
// Makes the calls that a seed gives, and prints each error, and now and then each kind of page.

const client = require(process.env.CLIENT);

const CALLS = 1500;
const CALLS_PER_PAGE = 100;

let state = Number(process.argv[2]);
const registry = process.argv[3] === 'private' ? new client.Registry() : client.register;

function pick(choices) {
  state = (Math.imul(state, 1103515245) + 12345) >>> 0;
  return choices[(state >>> 16) % choices.length];
}

const oneIn = count => pick(Array.from({ length: count }, (_, i) => i === 0));
const labelValue = () => pick(['x', 'y', 7, '7', true, 'é "quoted" \\ \n}', 'x', 'y']);
const number = () => (oneIn(12) ? pick([-1, Infinity, '3', undefined, {}]) : pick([0, 1, 2, 0.25, 7.5, 1e6]));

function labelObject({ labelNames }) {
  const names = (oneIn(2) ? labelNames : labelNames.toReversed()).filter(() => !oneIn(8));
  return Object.fromEntries([...names, ...(oneIn(25) ? ['unknown'] : [])].map(name => [name, labelValue()]));
}

function labelArguments(metric) {
  return oneIn(3) ? [labelObject(metric)] : [...metric.labelNames, ...(oneIn(25) ? ['extra'] : [])].map(labelValue);
}

const UPDATES = { counter: ['inc'], gauge: ['inc', 'dec', 'set'], histogram: ['observe'], summary: ['observe'] };
const children = [];

function call(metric) {
  const update = pick(UPDATES[metric.type]);
  const value = number();
  if (oneIn(400)) return registry.resetMetrics();
  if (oneIn(80)) return metric.reset();
  if (oneIn(20)) return metric.remove(...labelArguments(metric));
  if (oneIn(20) && metric.zero) return metric.zero(Object.fromEntries(metric.labelNames.map(name => [name, labelValue()])));
  if (oneIn(5) && children.length > 0) return pick(children)(value);
  if (oneIn(6) && typeof value !== 'object') return metric[update](value);
  if (oneIn(2)) return metric[update](labelObject(metric), value);
  children.push(metric.labels(...labelArguments(metric))[update]);
  return children.at(-1)(value);
}

async function main() {
  const metrics = ['Counter', 'Gauge', 'Histogram', 'Summary'].flatMap(type =>
    [[], ['a'], ['b', 'a', 'c']].map(labelNames => {
      const name = `${type.toLowerCase()}_${labelNames.length}${type === 'Counter' && labelNames.length > 0 ? '_total' : ''}`;
      return new client[type]({ name, help: 'A \\ and\na line.', labelNames, registers: [registry], buckets: [0.00001, 1, 2.5, 1e6], percentiles: [] });
    }),
  );
  if (oneIn(2)) registry.setDefaultLabels({ app: 'shop' });
  if (state % 2 === 0) registry.setContentType(client.openMetricsContentType);
  const events = [];
  for (let i = 1; i <= CALLS; i++) {
    try {
      call(pick(metrics));
    } catch (error) {
      events.push({ call: i, error: `${error}` });
    }
    if (i % CALLS_PER_PAGE > 0) continue;
    events.push({ call: i, page: await registry.metrics() });
    events.push({ call: i, page: await client.AggregatorRegistry.aggregate([await registry.getMetricsAsJSON()]).metrics() });
    events.push({ call: i, page: await registry.getMetricsAsString(pick(metrics)) });
  }
  console.log(JSON.stringify(events));
}

main();
