package sweep

import "context"

// RunBetweenWalks is the sweep that RunIfDue makes soon after a whole walk.
func (s *Sweeper) RunBetweenWalks(ctx context.Context) (int, error) { return s.sweep(ctx, false) }
