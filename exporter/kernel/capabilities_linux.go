package kernel

import (
	"fmt"
	"slices"

	"kernel.org/pub/linux/libs/security/libcap/cap"
)

// DropCapabilities gives up, for good and on every thread, the capabilities
// that can load eBPF programs: CAP_BPF, CAP_PERFMON and CAP_SYS_ADMIN. A probe
// that is attached goes on counting. It works with and without cgo.
//
// Other capabilities stay, so that root can still change to another user
// afterwards, which drops them all.
func DropCapabilities() error {
	loaders := []cap.Value{cap.BPF, cap.PERFMON, cap.SYS_ADMIN}
	// Before Linux 5.8 the first two do not exist.
	loaders = slices.DeleteFunc(loaders, func(c cap.Value) bool { return c >= cap.MaxBits() })
	if err := drop(loaders); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return nil
}

func drop(values []cap.Value) error {
	set := cap.GetProc()
	// Root would get them back at its next exec, unless they leave the bounding set.
	if hasCapability(set, cap.Effective, cap.SETPCAP) {
		if err := cap.DropBound(values...); err != nil {
			return err
		}
	}
	// With nothing to drop, avoid capset: a seccomp filter may kill a service that calls it.
	if !slices.ContainsFunc(values, func(c cap.Value) bool { return hasCapability(set, cap.Permitted, c) }) {
		return nil
	}
	// The kernel removes them from the ambient set along with these.
	for _, flag := range []cap.Flag{cap.Effective, cap.Permitted, cap.Inheritable} {
		if err := set.SetFlag(flag, false, values...); err != nil {
			return err
		}
	}
	return set.SetProc()
}

func hasCapability(set *cap.Set, flag cap.Flag, c cap.Value) bool {
	on, err := set.GetFlag(flag, c)
	return on && err == nil
}
