package shm

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func attachForTest(t testing.TB, s *Segment, err error) *Segment {
	t.Helper()
	if errors.Is(err, ErrUnsupported) {
		proctest.Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// unchecked returns a small segment in a file, for a test that damages it.
func unchecked(t testing.TB) *Segment {
	t.Helper()
	s, err := Open(filepath.Join(t.TempDir(), "segment"), Options{Size: MinSize, MaxSize: MinSize})
	return attachForTest(t, s, err)
}

// sound returns a small segment that must pass the checker when the test ends.
func sound(t testing.TB) *Segment {
	t.Helper()
	s := unchecked(t)
	reader := must(OpenReader(s.Path()))
	t.Cleanup(func() {
		defer reader.Close()
		if faults := check(reader).Faults; len(faults) > 0 {
			t.Errorf("the checker found %v", faults)
		}
	})
	return s
}

// another attaches one more worker.
func another(t testing.TB, s *Segment) *Segment {
	t.Helper()
	other, err := Open(s.Path(), Options{})
	return attachForTest(t, other, err)
}

func check(s *Segment) Report { return must(s.Check(context.Background())) }

func insert(s *Segment, key string, cells ...uint64) Record {
	r, _, err := s.Insert([]byte(key), Spec{Cells: len(cells), Init: cells})
	return must(r, err)
}

func extend(s *Segment, r Record, tag uint64, cells ...uint64) Extension {
	e, _, err := s.Extend(r, 1, tag, Spec{Cells: len(cells), Init: cells})
	return must(e, err)
}

func value(s *Segment, r Record) uint64 {
	var v [1]uint64
	return must(&v, s.Read(r, 0, v[:]))[0]
}

func sweepWith(s *Segment, visit func(*Pass, Record)) (damaged int, err error) {
	err = s.Sweep(context.Background(), func(p *Pass) error {
		damaged, err = p.Walk(func(r Record) { visit(p, r) })
		return err
	})
	return damaged, err
}

func sweep(s *Segment) (damaged int) { return must(sweepWith(s, func(*Pass, Record) {})) }

// colliding returns n keys of one length that share a chain.
func colliding(s *Segment, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := fmt.Sprintf("key%07d", i); s.bucketOf([]byte(key)) == s.bucketOf([]byte("key0000000")) {
			keys = append(keys, key)
		}
	}
	return keys
}

// elsewhere returns a key of the same length as key, in another chain.
func elsewhere(s *Segment, key string) string {
	for i := 0; ; i++ {
		if other := fmt.Sprintf("%0*d", len(key), i); s.bucketOf([]byte(other)) != s.bucketOf([]byte(key)) {
			return other
		}
	}
}
