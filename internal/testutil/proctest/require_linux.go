package proctest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RequireCapabilities is RequireAbility for capabilities, such as unix.CAP_SYS_ADMIN.
func RequireCapabilities(t testing.TB, capabilities ...int) {
	t.Helper()
	for _, capability := range capabilities {
		RequireAbility(t, fmt.Sprint("use capability ", capability), checkCapability(capability))
	}
}

func checkCapability(capability int) error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	if sets[capability/32].Effective&(1<<(capability%32)) == 0 {
		return unix.EPERM
	}
	return nil
}

// RequireSocketProbe skips the test on a machine that cannot run the eBPF probe
// of socket wait. It shares no code with the product's own check.
func RequireSocketProbe(t testing.TB) {
	t.Helper()
	RequireCapabilities(t, unix.CAP_BPF, unix.CAP_PERFMON)
	RequireAbility(t, "create an eBPF map", createPrivilegedMap())
	RequireAbility(t, "trace sockets", findTracepoints())
}

// createPrivilegedMap fails where a sandbox denies bpf() in spite of the capabilities.
func createPrivilegedMap() error {
	request := struct{ kind, keySize, valueSize, entries uint32 }{unix.BPF_MAP_TYPE_LRU_HASH, 4, 4, 1}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE, uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request))
	if errno != 0 {
		return errno
	}
	return unix.Close(int(fd))
}

var findTracepoints = sync.OnceValue(func() error {
	types, err := os.ReadFile("/sys/kernel/btf/vmlinux")
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("the kernel has no BTF: %w", errors.ErrUnsupported)
	}
	if err != nil {
		return err
	}
	for _, name := range []string{"sk_data_ready", "sock_recv_length"} {
		if !bytes.Contains(types, []byte("btf_trace_"+name+"\x00")) {
			return fmt.Errorf("the kernel has no tracepoint %s: %w", name, errors.ErrUnsupported)
		}
	}
	return nil
})
