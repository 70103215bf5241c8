// Package nginxtest runs Debian's nginx in tests and benchmarks, as it comes or
// with the adapter. It needs Linux.
package nginxtest
