// Package crash holds the tests that kill and stop real worker processes.
// The test binary is its own worker. Those at failpoints need the build tag
// "failpoints", and SHMETRICS_STRESS=1 gives the others their long form.
package crash
