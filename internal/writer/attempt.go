package writer

// An attempt is how far the usual case of an update has got.
type attempt uint8

const (
	done attempt = iota
	notSwapped
	// The other two mean that the cell is written, and that the update has more to do.
	swapped
	swappedAndNoted // in the holding
)

// inlineAttempt calls try, and finish if that leaves anything to do. It is inlined into
// the user's code, as inlineFastPath is.
//
// try calls nothing, so it saves no registers. A swap has to wait for all earlier stores.
func inlineAttempt(s *Series, v float64, try func(*Series, float64) (*binding, attempt), finish func(*Series, float64, *binding, attempt)) {
	if b, got := try(s, v); got != done {
		finish(s, v, b, got)
	}
}
