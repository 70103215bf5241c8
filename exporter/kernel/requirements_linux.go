package kernel

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// checkRequirements names, on one line, all that the eBPF program lacks. The
// loader's own errors mislead: without capabilities it blames MEMLOCK.
func checkRequirements(has grants, kernelTypes func() (*btf.Spec, error)) error {
	var problems []string
	if missing := has.missing(); len(missing) > 0 {
		problems = append(problems, "missing "+strings.Join(missing, " and ")+": "+has.remedy())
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
