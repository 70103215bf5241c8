'use strict';
// The preload of child processes. Many are tools with no metrics, so it does not miss a client.

require('./install').preload();
