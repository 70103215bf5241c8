// Package schedule runs real worker processes, in Go and in C, on a random schedule.
//
// A seeded driver gives each worker random commands. It pauses a worker at a
// random failpoint, runs others meanwhile, and then resumes or kills it. After
// every step it compares the page with a plain model.
package schedule
