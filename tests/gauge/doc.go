// Package gauge checks what gauges show through kills, restarts and deletions.
// Each test runs with workers in Go, in C, and in both by turns.
package gauge
