package admin

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
	"github.com/shmetrics/shmetrics/shm"
)

const rebuildRemedy = "stop the workers and run this command again, which then rebuilds the file with every value"

// Resize raises the Size of a segment that has workers, and rebuilds one that has none.
// A maxSize of zero means four times size in a rebuild.
func (s Session) Resize(ctx context.Context, size, maxSize int64) error {
	if maxSize != 0 && maxSize < size {
		return fmt.Errorf("--max-size of %s is below the size of %s", human.Bytes(maxSize), human.Bytes(size))
	}
	for _, path := range s.paths() {
		seg, err := shm.OpenSweeper(path)
		if err != nil {
			return explainOpenError(path, err)
		}
		if fault := seg.Guard(func() { err = s.resize(ctx, seg, shm.Options{Size: size, MaxSize: maxSize}) }); fault != nil {
			err = fault
		}
		_ = seg.Close() // a replaced file's memory comes back here
		if err == nil {
			err = s.saySize(path, size)
		}
		if err != nil {
			return aboutSegment(path, err)
		}
	}
	return nil
}

func (s Session) resize(ctx context.Context, seg *shm.Segment, want shm.Options) error {
	attached := seg.Workers()
	if len(seg.WithoutOperators(attached)) > 0 {
		return s.raise(seg, want)
	}
	if len(attached) > 0 {
		return errors.New("nothing was changed: a delete or limit command is running; run this one again when that has ended")
	}
	return s.rebuild(ctx, seg, want)
}

func (s Session) raise(seg *shm.Segment, want shm.Options) error {
	before := seg.Capacity()
	switch {
	case want.MaxSize != 0 && !samePages(want.MaxSize, before.MaxSize):
		return fmt.Errorf("workers are attached, so its MaxSize stays %s; to change that, %s", human.Bytes(before.MaxSize), rebuildRemedy)
	case samePages(want.Size, before.Size):
		s.say(seg.Path(), "has that size already")
		return nil
	case want.Size < before.Size:
		return fmt.Errorf("workers are attached, so it cannot shrink below %s; %s", human.Bytes(before.Size), rebuildRemedy)
	case before.Size == before.MaxSize:
		return fmt.Errorf("workers are attached, and it is at its MaxSize of %s; %s", human.Bytes(before.MaxSize), rebuildRemedy)
	case want.Size > before.MaxSize:
		return fmt.Errorf("workers are attached, so it can grow only to its MaxSize: run %s; for more, %s",
			human.Command(seg.Path(), "resize", flagvalue.FormatSize(before.MaxSize)), rebuildRemedy)
	}
	if err := seg.RaiseSize(want.Size); err != nil {
		return err
	}
	if seg.Replaced() {
		return errors.New("the file was replaced meanwhile; run this command again")
	}
	s.say(seg.Path(), "raised the size from "+human.Bytes(before.Size))
	return nil
}

// samePages reports whether a segment that is asked for one size has the other, which is in whole pages.
func samePages(asked, has int64) bool {
	const page = 4096
	return asked <= has && has-asked < page
}

func (s Session) rebuild(ctx context.Context, seg *shm.Segment, want shm.Options) error {
	before := seg.Usage()
	err := seg.Rebuild(ctx, want, s.progress(seg.Path(), "copying"))
	switch {
	case errors.Is(err, shm.ErrInUse):
		return errors.New("nothing was changed: a worker attached during the rebuild; run this command again")
	case errors.Is(err, shm.ErrFull):
		return fmt.Errorf("nothing was changed: its %s of records do not fit; choose a larger size, delete some series, or make room in the file system (%w)", human.Bytes(before.Used), err)
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("nothing was changed: a rebuild needs room for a second file; make the file system larger, as with mount -o remount,size=SIZE FOLDER (%w)", err)
	case err != nil:
		return fmt.Errorf("nothing was changed: %w", err)
	}
	s.say(seg.Path(), "rebuilt with every value; its size was "+human.Bytes(before.Size))
	return nil
}

// saySize describes the file that is at the path now.
func (s Session) saySize(path string, asked int64) error {
	seg, err := shm.OpenReader(path)
	if err != nil {
		return err
	}
	defer seg.Close()
	return seg.Guard(func() {
		has := seg.Capacity()
		s.say(path, fmt.Sprintf("the size is %s, and can be raised to %s while workers run", human.Bytes(has.Size), human.Bytes(has.MaxSize)))
		s.sayRoom(path, seg.Usage())
		if has.Obtainable < asked {
			s.say(path, fmt.Sprintf("warning: the file system has room for only %s of the %s; make it larger", human.Bytes(max(has.Obtainable, 0)), human.Bytes(asked)))
		}
	})
}
