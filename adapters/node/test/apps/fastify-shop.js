'use strict';
// fastify-metrics tries @platformatic/prom-client first. That is refused, so it takes prom-client.

async function main() {
  const app = require('fastify')({ pluginTimeout: 0 });
  await app.register(require('fastify-metrics'), { endpoint: '/metrics' });
  app.get('/order', async () => 'ok');
  await app.listen({ port: 0, host: '127.0.0.1' });
  console.log(`${app.server.address().port}`);
}

main();
