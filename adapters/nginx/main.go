// Nginx is libshmetrics.so, the library behind prometheus.lua. Build it with
// "make nginx". shmetrics.h describes its functions, and docs/nginx.md its use.
package main

import "log"

// main does not run in a shared library.
func main() {
	log.Fatal(`unsupported as a program: build the library with "make nginx", which needs Linux and a C compiler`)
}
