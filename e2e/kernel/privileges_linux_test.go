package kernel_test

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/cap"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const (
	nobody     = 65534
	loaderCaps = 1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON | 1<<unix.CAP_SYS_ADMIN
)

// buildHost returns a copy of testdata/host that any user can run. It skips the
// test unless this process can load the probe and hand out privileges.
func buildHost(t *testing.T, cgo string) string {
	proctest.RequireCapabilities(t, unix.CAP_SYS_ADMIN, unix.CAP_SETUID, unix.CAP_SETFCAP)
	proctest.RequireSocketProbe(t)
	if cgo == "1" {
		proctest.Require(t, "gcc")
	}
	t.Setenv("CGO_ENABLED", cgo)
	built := proctest.Build(t, "e2e/kernel/testdata/host")
	info, err := buildinfo.ReadFile(built)
	must(t, err)
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: cgo}) {
		t.Fatalf("built with %v", info.Settings)
	}
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	program, err := os.ReadFile(built)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "host"), program, 0o755))
	return filepath.Join(dir, "host")
}

type host struct {
	*proctest.Process
	addr string
}

func startHost(t *testing.T, attr *syscall.SysProcAttr, program string, args ...string) host {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = attr
	p := proctest.StartCmd(t, cmd)
	return host{p, p.WaitLog(`listening on (\S+)`)[1]}
}

func asNobody(ambient ...uintptr) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: ambient}
}

// wantThreads checks that every thread runs as uid, and has none of clearBits in the named capability sets.
func (h host) wantThreads(t *testing.T, clearBits uint64, uid int, sets ...string) {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", h.PID()))
	must(t, err)
	if len(paths) < 9 {
		t.Fatalf("only %d threads", len(paths))
	}
	for _, path := range paths {
		status, err := os.ReadFile(path)
		must(t, err)
		for _, set := range sets {
			bits, err := strconv.ParseUint(string(regexp.MustCompile(set + `:\t(\w+)`).FindSubmatch(status)[1]), 16, 64)
			must(t, err)
			if bits&clearBits != 0 {
				t.Errorf("%s: %s still has %#x", path, set, bits&clearBits)
			}
		}
		if want := fmt.Sprintf("Uid:\t%d\t%[1]d\t%[1]d\t%[1]d\n", uid); !strings.Contains(string(status), want) {
			t.Errorf("%s lacks %q", path, want)
		}
	}
}

// wantCounting relies on a scrape being a request to the watched port.
func (h host) wantCounting(t *testing.T) {
	page := dial(t, h.addr).get()
	if got := value(t, page, "shmetrics_"+waitCount, "port", fmt.Sprint(portOf(h.addr))); got != 1 {
		t.Errorf("%v samples, want 1", got)
	}
	if value(t, page, "shmetrics_kernel_probe_up", "probe", "socket_wait") != 1 {
		t.Error("the probe is down")
	}
}

func TestEveryThreadDropsCapabilitiesAndCountingGoesOn(t *testing.T) {
	held := []string{"CapEff", "CapPrm", "CapInh", "CapAmb"}
	const all = 1<<64 - 1
	for _, cgo := range []string{"0", "1"} {
		t.Run("CGO_ENABLED="+cgo, func(t *testing.T) {
			binary := buildHost(t, cgo)
			t.Run("root", func(t *testing.T) {
				h := startHost(t, nil, binary)
				h.wantCounting(t)
				h.wantThreads(t, loaderCaps, 0, append(held, "CapBnd")...)
			})
			t.Run("root, then setuid", func(t *testing.T) {
				h := startHost(t, nil, binary, "-uid", strconv.Itoa(nobody))
				h.wantCounting(t)
				h.wantThreads(t, all, nobody, held...)
			})
			t.Run("ambient", func(t *testing.T) {
				h := startHost(t, asNobody(unix.CAP_BPF, unix.CAP_PERFMON), binary)
				h.wantCounting(t)
				h.wantThreads(t, all, nobody, held...)
			})
			t.Run("setcap", func(t *testing.T) {
				set, err := cap.FromText("cap_bpf,cap_perfmon=ep")
				must(t, err)
				proctest.RequireAbility(t, "give a file capabilities", set.SetFile(binary))
				h := startHost(t, asNobody(), binary)
				h.wantCounting(t)
				h.wantThreads(t, all, nobody, held...)
			})
		})
	}
}

func TestMissingRequirementIsOneMessageAndTheRestIsServed(t *testing.T) {
	binary := buildHost(t, "0")
	rootOnly := []syscall.SysProcIDMap{{Size: 1}}
	for name, test := range map[string]struct {
		attr    *syscall.SysProcAttr
		command []string
		want    string
	}{
		"no capabilities": {asNobody(), nil, "missing CAP_BPF and CAP_PERFMON: grant with"},
		"one capability":  {asNobody(unix.CAP_BPF), nil, "missing CAP_PERFMON: grant with"},
		"user namespace": {
			&syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: rootOnly, GidMappings: rootOnly},
			nil, "outside any user namespace",
		},
		"no BTF": {
			&syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS},
			[]string{"sh", "-c", `mount -t tmpfs none /sys/kernel/btf && exec "$0"`}, "missing the kernel's BTF",
		},
	} {
		t.Run(name, func(t *testing.T) {
			command := append(test.command, binary)
			h := startHost(t, test.attr, command[0], command[1:]...)
			dial(t, h.addr).get()
			page := dial(t, h.addr).get()
			log := h.Log()
			t.Log(log)
			if lines := strings.Count(log, "\n"); lines != 2 {
				t.Errorf("the log has %d lines, want the address and one message", lines)
			}
			if !strings.Contains(log, test.want) {
				t.Errorf("the log lacks %q", test.want)
			}
			if strings.Contains(log, "MEMLOCK") {
				t.Error("the log blames MEMLOCK")
			}
			if value(t, page, "shmetrics_kernel_probe_up", "probe", "socket_wait") != 0 {
				t.Error("the probe is said to be up")
			}
			if got := value(t, page, "shmetrics_accept_queue_listeners", "port", fmt.Sprint(portOf(h.addr))); got != 1 {
				t.Errorf("%v listeners, want 1", got)
			}
		})
	}
}

// loadedIDs returns the ids of one kind of eBPF object that a process holds.
func loadedIDs(t *testing.T, pid int, kind string) []uint32 {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	must(t, err)
	var ids []uint32
	for _, path := range paths {
		info, _ := os.ReadFile(path) // a descriptor may have closed since
		if match := regexp.MustCompile(`(?m)^` + kind + `_id:\s+(\d+)`).FindSubmatch(info); match != nil {
			id, err := strconv.ParseUint(string(match[1]), 10, 32)
			must(t, err)
			ids = append(ids, uint32(id))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

func awaitUnloaded[ID ~uint32](t *testing.T, ids []uint32, next func(ID) (ID, error)) {
	for _, id := range ids {
		proctest.Eventually(t, func() error {
			found, err := next(ID(id - 1))
			if errors.Is(err, os.ErrNotExist) || err == nil && found != ID(id) {
				return nil
			}
			return errors.Join(fmt.Errorf("%T %d is still loaded", found, id), err)
		})
	}
}

func TestNothingStaysLoadedAfterKill(t *testing.T) {
	h := startHost(t, nil, buildHost(t, "0"))
	h.wantCounting(t)
	programs := loadedIDs(t, h.PID(), "prog")
	maps := loadedIDs(t, h.PID(), "map")
	if len(programs) != 2 {
		t.Fatalf("found the programs %v, want 2", programs)
	}
	if len(maps) < 3 {
		t.Fatalf("found the maps %v, want 3 or more", maps)
	}
	h.Kill()
	awaitUnloaded(t, programs, ebpf.ProgramGetNextID)
	awaitUnloaded(t, maps, ebpf.MapGetNextID)
}

func TestCloseUnloadsThePrograms(t *testing.T) {
	proctest.RequireCapabilities(t, unix.CAP_SYS_ADMIN) // to list eBPF programs
	w := watchPort(t, "127.0.0.1:2", true)
	programs := loadedIDs(t, os.Getpid(), "prog")
	if len(programs) != 2 {
		t.Fatalf("found programs %v", programs)
	}
	must(t, w.Close())
	awaitUnloaded(t, programs, ebpf.ProgramGetNextID)
	if page := render(t, w); len(page) > 0 {
		t.Errorf("a closed collector gave\n%s", page)
	}
}
