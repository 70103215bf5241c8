// Package compat checks that what users wrote or built for a release works with
// the current code. It builds each release from git history, so "make test"
// leaves it out. Run it with "make compat".
//
// A test takes a release from forEachRelease, and builds the same thing from
// that version and from the current one. It then compares what the two offer
// with wantNothingLost, or runs both on one segment with startWorker and
// startExporter.
package compat
