// Package librarytest tests libshmetrics in the ways that hosts use it.
//
// Its workers also take part in crashtest and scheduletest, beside Go's.
package librarytest
