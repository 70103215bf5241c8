package writer

// inlineFastPath calls try, and otherwise if that fails. It exists to get the usual
// update inlined into the user's code, since a call would double its cost.
// The compiler's inlining budget charges little for calling a parameter. It then
// inlines that call too, once it knows which function the parameter is.
func inlineFastPath(s *Series, try func(*Series) bool, otherwise func(*Series)) {
	if !try(s) {
		otherwise(s)
	}
}

// inlineFastPathWith is inlineFastPath for an update with a value.
func inlineFastPathWith(s *Series, v float64, try func(*Series, float64) bool, otherwise func(*Series, float64)) {
	if !try(s, v) {
		otherwise(s, v)
	}
}
