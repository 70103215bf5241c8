package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/shmetrics/shmetrics/exporter"
)

// Require fails unless every segment can be opened now. An exporter does not
// fail for a missing segment, but waits for it.
func Require(paths map[string]string) (errs error) {
	for _, path := range paths {
		seg, err := open(path)
		if err == nil {
			err = seg.Close()
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

// Dump prints the page, or the named families of it. It is exact, except that
// for a terminal it spells out control characters.
func Dump(ctx context.Context, w io.Writer, terminal bool, exp *exporter.Exporter, format exporter.Format, names []string) error {
	for _, name := range names {
		var found outputDetector
		if err := exp.WritePage(ctx, &found, exporter.Text, name); err != nil {
			return err
		}
		if !found {
			return fmt.Errorf("the page has no family %q; a histogram's is named without _bucket, _sum or _count", name)
		}
	}
	if !terminal {
		return exp.WritePage(ctx, w, format, names...)
	}
	if format == exporter.Protobuf {
		return errors.New("protobuf is binary: send it to a file or a pipe")
	}
	var page strings.Builder
	if err := exp.WritePage(ctx, &page, format, names...); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeUnprintable(page.String()))
	return err
}

// outputDetector is a writer that only notes whether it was given something.
type outputDetector bool

func (a *outputDetector) Write(p []byte) (int, error) {
	*a = *a || len(p) > 0
	return len(p), nil
}
