'use strict';

async function main() {
  const app = require('fastify')();
  await app.register(require('fastify-metrics'), { endpoint: '/metrics' });
  app.get('/order', async () => 'ok');
  await app.listen({ port: 0, host: '127.0.0.1' });
  console.log(`${app.server.address().port}`);
}

main();
