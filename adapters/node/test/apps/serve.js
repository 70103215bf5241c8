'use strict';

const http = require('node:http');

/** Serves each function of routes under its name, with the query as its argument, and prints the port. */
module.exports = async function serve(routes) {
  const handlers = { metrics: () => require(process.env.CLIENT).register.metrics(), ...(await routes) };
  const server = http.createServer(async (request, response) => {
    const [route, argument] = request.url.slice(1).split('?');
    try {
      const result = await handlers[route](argument);
      response.end(typeof result === 'string' ? result : JSON.stringify(result ?? null));
    } catch (error) {
      response.writeHead(500).end(error.stack);
    }
  });
  server.listen(0, '127.0.0.1', () => console.log(`${server.address().port}`));
};
