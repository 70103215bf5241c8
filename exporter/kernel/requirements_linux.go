package kernel

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"
	"kernel.org/pub/linux/libs/security/libcap/cap"
)

// checkRequirements names, on one line, all that the eBPF program lacks. The
// loader's own errors mislead: without capabilities it blames MEMLOCK.
func checkRequirements(caps *cap.Set, kernelTypes func() (*btf.Spec, error)) error {
	var problems []string
	if missing := missingCapabilities(caps); len(missing) > 0 {
		problems = append(problems, "missing "+strings.Join(missing, " and ")+
			": grant with AmbientCapabilities=CAP_BPF CAP_PERFMON in the systemd unit,"+
			" --cap-add BPF --cap-add PERFMON for a container,"+
			" or setcap cap_bpf,cap_perfmon=ep on the binary")
	}
	if types, err := kernelTypes(); err != nil {
		problems = append(problems, fmt.Sprintf("missing the kernel's BTF (%v): use a kernel built with"+
			" CONFIG_DEBUG_INFO_BTF=y, and let this process read /sys/kernel/btf/vmlinux", err))
	} else if missing := missingTracepoints(types); len(missing) > 0 {
		problems = append(problems, "missing the tracepoint "+strings.Join(missing, " and ")+": use Linux 6.3 or later")
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func missingCapabilities(caps *cap.Set) []string {
	var missing []string
	for _, c := range []cap.Value{cap.BPF, cap.PERFMON} {
		if !hasCapability(caps, cap.Effective, c) && !hasCapability(caps, cap.Effective, cap.SYS_ADMIN) {
			missing = append(missing, strings.ToUpper(c.String()))
		}
	}
	return missing
}

func missingTracepoints(types *btf.Spec) []string {
	var missing []string
	for _, name := range []string{"sk_data_ready", "sock_recv_length"} {
		var signature *btf.Typedef
		if types.TypeByName("btf_trace_"+name, &signature) != nil {
			missing = append(missing, "sock:"+name)
		}
	}
	return missing
}
