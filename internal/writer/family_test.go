package writer

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/shm"
)

func TestAttendingToASettledFamilyAllocatesNothing(t *testing.T) {
	f := only(t, attach(t, ""), aCounter, schema.Settings{Help: "Help.", TTL: time.Hour}).family
	if n := testing.AllocsPerRun(100, func() { f.keepAlive() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestANewFamilyIsSettled(t *testing.T) {
	f := only(t, attach(t, ""), aCounter, schema.Settings{Help: "Help."}).family

	expect.False(t, f.settingsOutdated(f.stored.Load()))
}

// A sweeper of the first release takes a family whose mark stays for one without workers.
func TestOneKeepUpClearsTheIdleMarksOfVeryManyFamilies(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	roomy, err := shm.Open(path, shm.Options{Size: 4 << 20})
	expect.NoError(t, err)
	expect.NoError(t, roomy.Close())
	store := attach(t, path)
	var records []shm.Record
	for i := range 3 * familiesPerSecond {
		definition := aCounter
		definition.Name = fmt.Sprintf("c%d_total", i)
		records = append(records, only(t, store, definition, schema.Settings{}).family.stored.Load().record)
	}
	expect.NoError(t, store.Segment().Sweep(t.Context(), func(p *shm.Pass) error {
		_, err := p.Walk(p.MarkIdle)
		return err
	}))

	store.KeepUp()

	expect.Equal(t, slices.IndexFunc(records, store.Segment().Idle), -1)
}

func TestHelpThatFoundNoRoomIsPutLater(t *testing.T) {
	store := attach(t, "")
	only(t, store, aCounter, schema.Settings{Help: "Old."})
	later := attach(t, store.Segment().Path())
	seg := store.Segment()
	var filler []shm.Record
	for i := 0; ; i++ {
		r, _, err := seg.Insert([]byte{1, byte(i), byte(i >> 8)}, shm.Spec{Priority: shm.Essential})
		if err != nil {
			break
		}
		filler = append(filler, r)
	}
	help := strings.Repeat("New. ", 20)
	f := only(t, later, aCounter, schema.Settings{Help: help}).family
	want := func(help string) {
		t.Helper()
		if found, err := schema.ReadFamily(later.Segment(), f.stored.Load().record); err != nil || found.Help != help {
			t.Fatalf("the help is %q, not %q (%v)", found.Help, help, err)
		}
	}
	want("Old.")
	for _, r := range filler {
		seg.Delete(r)
	}
	f.keepAlive()
	want(help)
}
