package kernel

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/cap"
)

// grants is what has been done so far to give this process the probe's capabilities.
type grants struct {
	process    *cap.Set
	root       bool
	bounding   bool // the bounding set has them, which is all that a container's settings give a user who is not root
	onFile     bool // setcap has put them on the binary
	noNewPrivs bool
}

func currentGrants() grants {
	g := grants{process: cap.GetProc(), root: os.Geteuid() == 0, bounding: true}
	for _, c := range []cap.Value{cap.BPF, cap.PERFMON} {
		inBound, _ := cap.GetBound(c)
		g.bounding = g.bounding && inBound
	}
	if file, err := cap.GetFile("/proc/self/exe"); err == nil {
		g.onFile = hasCapability(file, cap.Effective, cap.BPF) && hasCapability(file, cap.Effective, cap.PERFMON)
	}
	noNewPrivs, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	g.noNewPrivs = noNewPrivs == 1
	return g
}

func (g grants) missing() (names []string) {
	for _, c := range []cap.Value{cap.BPF, cap.PERFMON} {
		if !hasCapability(g.process, cap.Effective, c) && !hasCapability(g.process, cap.Effective, cap.SYS_ADMIN) {
			names = append(names, strings.ToUpper(c.String()))
		}
	}
	return names
}

// remedy names only the steps that have not been taken.
func (g grants) remedy() string {
	var steps []string
	if !g.bounding {
		steps = append(steps, "capabilities.add: [BPF, PERFMON] (Docker: --cap-add, systemd: CapabilityBoundingSet=)")
	}
	if !g.root && !g.onFile {
		steps = append(steps, "setcap cap_bpf,cap_perfmon=ep on the binary")
	}
	if !g.root && g.noNewPrivs {
		steps = append(steps, "allowPrivilegeEscalation: true (no_new_privs voids setcap)")
	}
	switch {
	case len(steps) == 0 && g.root:
		return "this process or its parent has dropped them"
	case len(steps) == 0:
		return "the kernel ignores the binary's capabilities: move it to a file system without nosuid"
	case g.root:
		return "grant with " + steps[0]
	}
	return "grant with " + strings.Join(steps, " and ") +
		"; under systemd, AmbientCapabilities=CAP_BPF CAP_PERFMON does instead of setcap"
}
