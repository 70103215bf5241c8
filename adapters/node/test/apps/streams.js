'use strict';
// A server that is past its start-up, and speaks HTTP/2 or plain TCP. It prints its port.

const { pass } = require('./clock');

const { Registry, Counter } = require(process.env.CLIENT);

const make = name => new Counter({ name, help: 'h', registers: [new Registry()] });
let lazy;
const routes = {
  pass,
  count: () => (lazy ??= make('lazy_total')).inc(),
  lazy: () => lazy.registers[0].metrics(),
  probe() {
    const tries = make('tries_total');
    tries.inc();
    return tries.registers[0].metrics();
  },
};

function answer(stream) {
  stream.once('data', async request => {
    const [route, argument] = `${request}`.split(' ');
    stream.respond?.();
    stream.end((await routes[route](argument)) ?? '');
  });
}

const server = process.argv[2] === 'http2' ? require('node:http2').createServer().on('stream', answer) : require('node:net').createServer(answer);
server.listen(0, '127.0.0.1', () => console.log(`${server.address().port}`));
