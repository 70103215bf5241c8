package helper

import (
	"context"
	"errors"
	"io/fs"

	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// Adopt keeps a file from an earlier boot if it is sound, and sets it aside if not.
func Adopt(path string) error { return withSegment(path, (*shm.Segment).AdoptAfterReboot) }

// Sweep makes one pass, unless another process is making one.
func Sweep(ctx context.Context, path string) error {
	return withSegment(path, func(seg *shm.Segment) error {
		if _, err := sweep.New(seg).Run(ctx); !errors.Is(err, shm.ErrBusy) {
			return err
		}
		return nil
	})
}

func withSegment(path string, task func(*shm.Segment) error) error {
	seg, err := shm.OpenSweeper(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another process has removed it, or set it aside
	}
	if err != nil {
		return err
	}
	defer seg.Close()
	return task(seg)
}
