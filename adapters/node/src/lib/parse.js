'use strict';
// Reading the helper's page, for applications that ask for objects.

/** @import { Labels, Sample } from './types' */

/** @typedef {{help: string, samples: Sample[]}} Parsed */

const LABELS = String.raw`(?:\{((?:[^"}]|"(?:[^"\\]|\\.)*")*)\})?`;
const SAMPLE = new RegExp(String.raw`^([^ {]+)${LABELS} (\S+)(?: # ${LABELS} (\S+) (\S+))?$`, 's');
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/gs;
const HELP = /^# HELP (\S+) (.*)$/s;

/** @param {string} text */
function unescape(text) {
  return text.includes('\\') ? text.replace(/\\(.)/g, (_, escaped) => (escaped === 'n' ? '\n' : escaped)) : text;
}

/** @param {string} text */
function numberOf(text) {
  return Number(text.replace('Inf', 'Infinity'));
}

/** An empty label is a missing one. */
function labelsOf(text = '') {
  /** @type {Labels} */
  const labels = {};
  for (const [, name, value] of text.matchAll(LABEL)) {
    if (value !== '') labels[name] = unescape(value);
  }
  return labels;
}

/**
 * Sorts an OpenMetrics page's samples by the metrics that were asked for. Each sample has its metricName.
 * @param {string} page
 * @param {Iterable<string>} names
 */
function parse(page, names) {
  /** @type {Map<string, Parsed>} */
  const metrics = new Map([...names].map(name => [name, { help: '', samples: [] }]));
  let help = '';
  for (const line of page.split('\n')) {
    if (line[0] === '#') help = unescape(HELP.exec(line)?.[2] ?? '') || help;
    const match = line[0] !== '#' && SAMPLE.exec(line);
    if (!match) continue;
    const [, metricName, labels, value, exemplarLabels, exemplarValue, timestamp] = match;
    const metric = metrics.get(metricName) ?? metrics.get(metricName.replace(/_(bucket|sum|count)$/, ''));
    if (!metric) continue;
    /** @type {Sample} */
    const sample = { value: numberOf(value), labels: labelsOf(labels), metricName };
    if (timestamp) sample.exemplar = { labelSet: labelsOf(exemplarLabels), value: numberOf(exemplarValue), timestamp: Number(timestamp) };
    metric.help = help;
    metric.samples.push(sample);
  }
  return metrics;
}

module.exports = { parse };
