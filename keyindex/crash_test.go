//go:build failpoints

package keyindex_test

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/shm"
)

// Another process finds such a key live, and uses it without logging anything.
func TestAKeyThatIsLiveButUncountedIsListed(t *testing.T) {
	seg := newSegment(t, shm.MinSize)
	var listed []shm.Record
	defer failpoint.Once("log/before-count", func() { listed, _ = keyindex.New(seg, keyindex.Options{}).List(ctx) })()
	addKeys(t, seg, 0, 1)
	if len(listed) != 1 {
		t.Errorf("listed %v", listed)
	}
}
