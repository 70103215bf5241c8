'use strict';
// A preload that stops the clock and the timers of one second, so that a test can live through minutes at once.

let now = Date.UTC(2030, 0);
const ticks = [];
const { setInterval } = globalThis;
let elapsed = 0;

Date.now = () => now;
performance.now = () => elapsed;
globalThis.setInterval = (tick, millis) => (millis === 1000 ? ticks.push(tick) && { unref() {} } : setInterval(tick, millis));

exports.pass = async seconds => {
  for (let i = 0; i < Number(seconds); i++) {
    now += 1000;
    elapsed += 1000;
    for (const tick of ticks) tick();
    await new Promise(setImmediate);
  }
};

/** Makes the running callback seem slow. */
exports.spend = millis => void (elapsed += millis);
