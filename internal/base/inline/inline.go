// Package inline gets code inlined that is too large for the compiler's usual budget.
// It is for the usual case of an update, to whose cost a call would add half or more.
//
// The budget charges little for calling a parameter, and nothing for the code of a
// function literal. So the caller of these functions is inlined. Its literal is then
// called once and directly, and the compiler gives such a call ten times the budget.
//
// The compiler takes one of these functions within itself for recursion, and stops inlining there.
package inline

// Do calls body, which must be a function literal.
func Do(body func()) { body() }

// Try is Do for a body that reports whether it has succeeded.
func Try(body func() bool) bool { return body() }
