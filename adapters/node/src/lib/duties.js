'use strict';
// What a thread does unasked. None of it keeps the process alive.

const activity = require('./activity');
const { addon } = require('./addon');
const { collectWhatIsDue, collectCounters } = require('./collect');
const { sharedFamilies } = require('./family');
const members = require('./members');
const scope = require('./scope');
const { forwardLog } = require('./segment');

const MILLIS_BETWEEN_ROUNDS = 1000;

let isRoundScheduled = false;

function refresh() {
  for (const family of sharedFamilies.values()) {
    family.isStandingBy &&= !addon.leadsProcess();
    family.declare();
  }
  collectWhatIsDue();
  forwardLog();
}

/** A new metric is not refreshed at once, since its constructor has yet to end, and default labels may follow. */
function refreshSoon() {
  if (isRoundScheduled) return;
  isRoundScheduled = true;
  setTimeout(() => {
    isRoundScheduled = false;
    refresh();
  }).unref();
}

function everySecond() {
  addon.keepUp();
  members.keepUp();
  activity.dropAborted();
  scope.reviewWithOthers();
  refresh();
}

function atExit() {
  scope.reviewAtExit();
  for (const family of sharedFamilies.values()) family.declare();
  collectCounters();
  forwardLog();
}

function start() {
  activity.watch(scope.review);
  scope.whenShared(refreshSoon);
  setInterval(everySecond, MILLIS_BETWEEN_ROUNDS).unref();
  process.on('exit', atExit);
}

module.exports = { start };
