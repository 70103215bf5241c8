// Package compat checks the promise that CONTRIBUTING.md makes to users of a
// release. It builds the releases from git history, so "make test" leaves it
// out. Run it with "make compat".
//
//   - A program that follows the last release's manual keeps working. Tests list
//     facts about each version's names and compare them with wantNothingLost,
//     and run the programs in testdata.
//   - A segment of any release opens whole: stored_linux_test.go.
//   - A reload from the last release loses no count: reload_*_test.go.
package compat
