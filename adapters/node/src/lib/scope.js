'use strict';
// Which metrics are shared. The default registry's always are. A private
// registry's are, unless the request or script that made them also reads them.
// Until that is known a metric is on trial, and counts in its thread.

const activity = require('./activity');
const { sharedFamilies } = require('./family');
const { keysInUse, numbered } = require('./home');
const { logSeldom } = require('./log');
const members = require('./members');

/** @import { Family } from './family' */
/** @import { Home } from './home' */

/**
 * @typedef {object} Trial
 * @property {number} request The latest request under way when the metric was made, or 0.
 * @property {boolean} inStartUp
 * @property {number} began
 * @property {boolean} wasRead
 * @property {number} [firstShownAt] When a page first showed it.
 * @property {boolean} isRepeat An earlier metric had its name. It is never shared, since workers could not tell which is which.
 */

const MAX_TRIAL_MILLIS = 30_000;
/** A job or a probe is done with its registry so soon after it has read it. */
const MILLIS_AFTER_PAGE = 1000;
const MAX_NAMES = 4096;

/** The names of this thread's latest metrics. @type {Set<string>} */
const names = new Set();
/** @type {Set<WeakRef<Family>>} */
const onTrial = new Set();
/** The metrics that were made after start-up, and shared without having been read. @type {WeakSet<Family>} */
const unproven = new WeakSet();
let onShare = () => {};

/** @param {() => void} listener */
function whenShared(listener) {
  onShare = listener;
}

/** Reports whether the name is new to this thread. @param {string} name */
function noteName(name) {
  const isNew = !names.delete(name);
  names.add(name);
  if (names.size > MAX_NAMES) names.delete(names.values().next().value ?? '');
  return isNew;
}

/**
 * Two metrics of one name get two names in the segment. After start-up, workers may
 * make them in different orders, so each follows the first worker that listed them.
 * @param {Family} family
 */
function freeName(family) {
  const ownKeys = [...family.homes].map(home => home.key);
  const listed = activity.isStartUp() || keysInUse.size < 2 ? [] : members.list().filter(member => keysInUse.has(member.registry));
  return [...numbered(family.definition.wantedName)].find(name => {
    const keys = listed.filter(member => member.storedName === name).map(member => member.registry);
    return !sharedFamilies.has(name) && (keys.length === 0 || keys.some(key => ownKeys.includes(key)));
  });
}

/** @param {Family} family */
function share(family) {
  const storedName = freeName(family);
  if (storedName === undefined) {
    family.trial = newTrial(true);
    return;
  }
  if (family.trial && !family.trial.inStartUp && !family.trial.wasRead) unproven.add(family);
  family.trial = undefined;
  family.share(storedName);
  for (const home of family.homes) home.list(family);
  onShare();
}

/**
 * @param {boolean} isRepeat
 * @returns {Trial}
 */
function newTrial(isRepeat) {
  return { request: activity.currentRequest(), inStartUp: activity.isStartUp(), began: performance.now(), wasRead: false, isRepeat };
}

/** Has a worker found a metric of this name to last? @param {Family} family */
function lastsElsewhere(family) {
  return members.list().some(member => member.storedName === family.definition.wantedName && member.registry[0] !== '(');
}

/**
 * Notes that a registry has a metric.
 * @param {Family} family
 * @param {Home} home
 */
function join(family, home) {
  const isFirst = family.homes.size === 0;
  const isLasting = home.key !== '' || home.isInCluster;
  // A registry that a scrape fills with others' metrics must not be kept, nor give them its labels.
  if (!(isFirst || isLasting || activity.isStartUp())) return;
  family.homes.add(home);
  home.families.add(family);
  home.removed.delete(family.definition.name);
  followDefaultLabels(family);
  if (family.isShared) return home.list(family);
  const isNew = isFirst && noteName(family.definition.name);
  if (isLasting || (activity.isStartUp() && activity.isServer())) return share(family);
  if (!isFirst) return;
  const trial = newTrial(!isNew && !activity.isStartUp());
  family.trial = trial;
  if (trial.isRepeat) retry(sharedFamilies.get(family.definition.wantedName));
  else if (trial.request > 0 && lastsElsewhere(family)) share(family);
  else beginTrial(family);
}

/** @param {Family} family */
function beginTrial(family) {
  onTrial.add(new WeakRef(family));
  activity.followResponses(review, true);
}

/**
 * A probe that failed before its page looks like a registry that lasts, until the next probe repeats its
 * name. It then goes on trial again. If it does last, its next use shares it for good.
 * @param {Family | undefined} earlier
 */
function retry(earlier) {
  if (!earlier || !unproven.delete(earlier) || earlier.homes.size > 1) return;
  members.remove(earlier.storedName);
  earlier.unshare();
  earlier.trial = { ...newTrial(false), wasRead: true };
}

/**
 * Notes that a registry has lost a metric. With its last registry, a metric frees its name.
 * @param {Family} family
 * @param {Home} home
 */
function leave(family, home) {
  if (family.isShared) home.removed.add(family.definition.name);
  home.families.delete(family);
  if (!family.homes.delete(home) || family.homes.size > 0) return;
  family.trial = undefined;
  if (!family.isShared) return;
  names.delete(family.definition.name);
  family.unshare();
}

/** A metric is stored with the default labels of the first of its registries that has any. @param {Family} family */
function followDefaultLabels(family) {
  const labelled = [...family.homes].find(home => Object.keys(home.defaultLabels).length > 0);
  family.relabel(labelled?.defaultLabels ?? {});
}

/** @param {Trial} trial */
function hasTimedOut(trial) {
  return performance.now() - trial.began > MAX_TRIAL_MILLIS;
}

/** @param {Trial} trial */
function isInLaterRequest(trial) {
  // An earlier request may be a stream that never ends.
  return activity.currentRequest() > trial.request && (activity.hasEnded(trial.request) || hasTimedOut(trial));
}

/** A metric that a later request uses has outlived what made it. @param {Family} family */
function noteUpdate(family) {
  const { trial } = family;
  if (trial && !trial.isRepeat && isInLaterRequest(trial)) share(family);
}

/**
 * @param {Family} family
 * @param {boolean} isPush
 */
function noteRead(family, isPush) {
  const { trial } = family;
  if (trial && !isPush) {
    const now = performance.now();
    trial.firstShownAt ??= now;
    const isReadAgain = activity.isServer() && !activity.isOpen(trial.request) && now - trial.firstShownAt > MILLIS_AFTER_PAGE;
    const hasLasted = isInLaterRequest(trial) || isReadAgain;
    if (!trial.isRepeat && (hasLasted || isOver(trial))) {
      share(family);
    } else if (trial.wasRead && hasLasted) {
      const advice = 'Make both at start-up, or clear() the earlier registry first.';
      logSeldom('repeat', `A page shows only this worker's ${family.definition.name}, since an earlier metric had that name. ${advice}`);
    } else if (!trial.wasRead && !trial.isRepeat && trial.request === 0 && activity.isServer()) {
      // Nothing tells a job's page from the first page of a registry that lasts.
      logSeldom('late', `A page shows only this worker's ${family.definition.name}. Unless that is a job's own metric, make it at start-up.`);
    }
  }
  if (family.trial) family.trial.wasRead = true;
  activity.noteRead();
}

/** Has what made the metric ended without reading it? @param {Trial} trial */
function isOver(trial) {
  if (trial.wasRead || !activity.isServer()) return false;
  const hasEnded = trial.request > 0 ? activity.hasEnded(trial.request) : trial.inStartUp;
  return hasEnded || hasTimedOut(trial);
}

/** @param {(trial: Trial, family: Family) => boolean} isDue */
function shareIf(isDue) {
  for (const reference of onTrial) {
    const family = reference.deref();
    if (!family?.trial || family.trial.isRepeat) onTrial.delete(reference);
    else if (isDue(family.trial, family)) share(family);
  }
}

function review() {
  shareIf(isOver);
}

/** Is review, and also asks the segment. */
function reviewWithOthers() {
  shareIf((trial, family) => {
    const mayLast = trial.request > 0 ? activity.hasEnded(trial.request) : activity.isServer() && !trial.wasRead;
    return isOver(trial) || (mayLast && lastsElsewhere(family));
  });
  activity.followResponses(review, onTrial.size > 0);
}

/** A script that ends without reading its metrics has counted for somebody else's page. */
function reviewAtExit() {
  shareIf(trial => !trial.wasRead && trial.request === 0);
}

module.exports = { join, leave, followDefaultLabels, noteUpdate, noteRead, review, reviewWithOthers, reviewAtExit, whenShared };
