package writer

import (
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
