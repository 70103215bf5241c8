package writer

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strings"
)

// defaultProgram names a program whose options do not. An environment file can leave spaces and quotes around a value.
func defaultProgram() string {
	named := strings.Trim(strings.TrimSpace(os.Getenv("SHMETRICS_PROGRAM")), `"'`)
	return cmp.Or(named, programName(os.Args))
}

// programName returns the name that a command gives its program: the executable's base name and its arguments.
func programName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return strings.Join(append([]string{filepath.Base(args[0])}, args[1:]...), "\x00")
}

// masterRun names the parent process if that is the same program, as a prefork server's master is. Otherwise it returns zero.
func masterRun() uint64 {
	parent := fmt.Sprint("/proc/", os.Getppid())
	command, _ := os.ReadFile(parent + "/cmdline")
	if programName(strings.Split(strings.TrimSuffix(string(command), "\x00"), "\x00")) != programName(os.Args) {
		return 0
	}
	// A process id alone repeats, above all in containers.
	stat, _ := os.ReadFile(parent + "/stat")
	afterName := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const startTime = 19
	if len(afterName) <= startTime {
		return 0
	}
	hash := fnv.New64a()
	hash.Write([]byte(parent))
	hash.Write(afterName[startTime])
	return hash.Sum64()
}
