// Package library tests libshmetrics in the ways that hosts use it.
//
// Its workers also take part in tests/crash and tests/schedule, beside Go's.
package library
