'use strict';

const app = require('express')();

app.use(require('express-prom-bundle')({ includeMethod: true, includePath: true }));
app.get('/order', (request, response) => response.send('ok'));
const server = app.listen(0, '127.0.0.1', () => console.log(`${server.address().port}`));
