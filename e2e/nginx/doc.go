// Package nginx tests the nginx adapter in real nginx, with two workers.
package nginx
