package sweep

import "time"

// leavingTime is how long workers get to take their gauges out of a removed file. One that runs needs a second.
const leavingTime = 5 * time.Second

// emptyIfInTheWay frees the room of a removed file that keeps a new one from being made, and reports
// whether it has. Workers leave such a file by themselves, but an idle one in C does not look.
func (s *Sweeper) emptyIfInTheWay() bool {
	inTheWay := false
	_ = s.seg.Guard(func() { inTheWay = s.seg.BlocksSuccessor() }) // the sweep reports a truncated file
	switch {
	case !inTheWay:
		s.inTheWaySince = time.Time{}
	case s.inTheWaySince.IsZero():
		s.inTheWaySince = s.Now()
	case s.Now().Sub(s.inTheWaySince) >= leavingTime:
		return s.seg.Empty() == nil // under gVisor the room comes back only when the last worker leaves
	}
	return false
}
