package testseg

import (
	"context"
	"fmt"
	"slices"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// Families returns the families that have one of these names, hidden ones included.
func Families(seg *shm.Segment, names ...string) []*schema.Family {
	catalog := metrics.Must(schema.ReadCatalog(context.Background(), seg))
	return slices.DeleteFunc(catalog.Families, func(f *schema.Family) bool { return !slices.Contains(names, f.Name) })
}

// EverySeries is an operator's selection with no matcher.
func EverySeries(*schema.Family, []byte) bool { return true }

// AddBallast makes a segment hold so many bytes in records that no page shows.
func AddBallast(seg *shm.Segment, bytes int) error {
	const each = 8000
	for i := range bytes/each + 1 {
		if _, _, err := seg.Insert(fmt.Appendf(nil, "%0*d", each, i), shm.Spec{}); err != nil {
			return err
		}
	}
	return nil
}
