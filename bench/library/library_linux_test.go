// Package library measures the C library with many families, in processor time.
package library

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const few, many = 1000, 10_000

func buildWorker(b *testing.B) string {
	lib := proctest.Make(b, "lib", "LIB_OUT="+proctest.Out)
	worker := filepath.Join(b.TempDir(), "worker")
	out, err := exec.Command("gcc", "-O2", "-o", worker, "testdata/worker.c", "-I", lib, "-L", lib, "-Wl,-rpath,"+lib, "-lshmetrics").CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return worker
}

// A process is a running testdata/worker.c.
type process struct {
	b      *testing.B
	cmd    *exec.Cmd
	input  io.WriteCloser
	output io.Reader
}

// start runs a worker until it has written its families.
func start(b *testing.B, worker, path, program, prefix string, families int) (p process, micros float64) {
	cmd := exec.Command(worker, path, program, prefix, fmt.Sprint(families))
	cmd.Stderr = os.Stderr
	p = process{b, cmd, metrics.Must(cmd.StdinPipe()), metrics.Must(cmd.StdoutPipe())}
	testseg.NoError(b, cmd.Start())
	return p, p.readMicros()
}

func (p process) readMicros() (micros float64) {
	_, err := fmt.Fscan(p.output, &micros)
	testseg.NoError(p.b, err)
	return micros
}

func (p process) fork() (micros float64) {
	_, err := p.input.Write([]byte{0})
	testseg.NoError(p.b, err)
	return p.readMicros()
}

func (p process) stop() {
	testseg.NoError(p.b, p.input.Close())
	testseg.NoError(p.b, p.cmd.Wait())
}

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }

func report(b *testing.B, amongFew, amongMany []float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(amongFew), "few-µs")
	b.ReportMetric(median(amongMany), "many-µs")
	b.ReportMetric(median(amongMany)/median(amongFew), "many/few")
}

// BenchmarkRegister gives the cost of each family, for a worker with 1,000 and one with 10,000.
func BenchmarkRegister(b *testing.B) {
	worker := buildWorker(b)
	each := map[int][]float64{}
	for range 5 {
		for _, families := range []int{few, many} {
			p, micros := start(b, worker, testseg.Path(b), "server", "own", families)
			p.stop()
			each[families] = append(each[families], micros/float64(families))
		}
	}
	report(b, each[few], each[many])
}

// BenchmarkJoin gives the cost of opening a segment and writing one family,
// beside a worker that has no families and one that has 10,000.
func BenchmarkJoin(b *testing.B) {
	worker := buildWorker(b)
	cases := []struct {
		name, program string
		stays         bool // so that the next worker takes a slot that nobody has had
	}{
		{"replacing a worker", "server", false},
		{"adding a worker", "server", true},
		{"a job", "job", false}, // it has no running sibling, so each start is a restart
	}
	for _, c := range cases {
		b.Run(c.name, func(b *testing.B) {
			paths := map[int]string{0: testseg.Path(b), many: testseg.Path(b)}
			for families, path := range paths {
				p, _ := start(b, worker, path, "server", "other", families)
				b.Cleanup(p.stop)
			}
			joins := map[int][]float64{}
			for range 21 {
				for families, path := range paths {
					testseg.Sweep(b, path, 0) // as an exporter does
					p, micros := start(b, worker, path, c.program, "own", 1)
					joins[families] = append(joins[families], micros)
					if c.stays {
						b.Cleanup(p.stop)
					} else {
						p.stop()
					}
				}
			}
			report(b, joins[0], joins[many])
		})
	}
}

// BenchmarkFork gives the cost of a forked child's first call, if it inherits one family and if it inherits 10,000.
func BenchmarkFork(b *testing.B) {
	worker := buildWorker(b)
	parents := map[int]process{}
	for _, families := range []int{1, many} {
		parents[families], _ = start(b, worker, testseg.Path(b), "server", "own", families)
		b.Cleanup(parents[families].stop)
	}
	joins := map[int][]float64{}
	for range 21 {
		for families, parent := range parents {
			joins[families] = append(joins[families], parent.fork())
		}
	}
	report(b, joins[1], joins[many])
}
