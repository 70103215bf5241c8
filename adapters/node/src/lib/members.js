'use strict';
// The segment's list of which metrics each registry has, in any worker. So a page
// also shows a metric that only other workers have made. The list is a gauge that
// nobody sets, whose series no page shows.

const { addon, MODES } = require('./addon');
const { registerOwnGauge } = require('./segment');

/** @typedef {{registry: string, name: string, storedName: string, type: string, storedType: string}} Member */

/** @type {(keyof Member)[]} */
const FIELDS = ['registry', 'name', 'storedName', 'type', 'storedType'];

/** The slots of what this thread has listed. @type {Map<string, number>} */
const slots = new Map();
/** @type {bigint | undefined} */
let handle;

function register() {
  const help = 'The metrics in each registry of a Node.js server.';
  const definition = { mode: MODES.max, name: 'nodejs_registry_members', help, labels: FIELDS };
  return registerOwnGauge(definition, 'A page lacks the metrics that only other workers have');
}

/** @param {Member} member */
function add(member) {
  const values = FIELDS.map(field => member[field]);
  const key = values.join(' ');
  handle ??= register();
  if (handle && !slots.has(key)) slots.set(key, addon.bind(handle, values));
}

/** Takes back what this thread has listed for a metric. @param {string} storedName */
function remove(storedName) {
  for (const [key, slot] of slots) {
    const values = key.split(' ');
    if (!handle || values[FIELDS.indexOf('storedName')] !== storedName) continue;
    addon.release(slot);
    addon.delete(handle, values);
    slots.delete(key);
  }
}

/** @returns {Member[]} */
function list() {
  handle ??= register();
  const values = handle ? addon.list(handle) : [];
  const members = [];
  for (let at = 0; at < values.length; at += FIELDS.length) {
    const [registry, name, storedName, type, storedType] = values.slice(at, at + FIELDS.length);
    members.push({ registry, name, storedName, type, storedType });
  }
  return members;
}

/** Lists this thread's members again, in case the file was replaced. */
function keepUp() {
  for (const slot of slots.values()) addon.revive(slot);
}

module.exports = { add, remove, list, keepUp };
