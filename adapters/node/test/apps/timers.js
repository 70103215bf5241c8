'use strict';
// A preload that multiplies the delay of each timer by TIMER_FACTOR.

for (const name of ['setTimeout', 'setInterval']) {
  const start = globalThis[name];
  globalThis[name] = (callback, millis = 1, ...rest) => start(callback, millis * process.env.TIMER_FACTOR, ...rest);
}
