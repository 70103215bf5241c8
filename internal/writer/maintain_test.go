package writer

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/shm"
)

// withManyFamilies returns a worker with three seconds' worth of families, and their records.
func withManyFamilies(t *testing.T, path string) (store *Worker, records []shm.Record) {
	Background = false // its sweep could hold the lock that a test's needs
	t.Cleanup(func() { Background = true })
	roomy, err := shm.Open(path, shm.Options{Size: 4 << 20})
	expect.NoError(t, err)
	expect.NoError(t, roomy.Close())
	store = attach(t, path)
	for i := range 3 * familiesPerSecond {
		definition := aCounter
		definition.Name = fmt.Sprintf("c%d_total", i)
		records = append(records, only(t, store, definition, schema.Settings{}).family.stored.Load().record)
	}
	return store, records
}

// registerOutOfTurn adds a family that the next KeepUp does not reach in its round.
func registerOutOfTurn(t *testing.T, store *Worker) shm.Record {
	store.KeepUp()
	return only(t, store, aCounter, schema.Settings{}).family.stored.Load().record
}

// sweepAsTheFirstRelease marks every family idle, and notes the time in its clock.
func sweepAsTheFirstRelease(t *testing.T, seg *shm.Segment) {
	families, err := seg.Catalog(t.Context())
	expect.NoError(t, err)
	expect.NoError(t, seg.Sweep(t.Context(), func(p *shm.Pass) error {
		for _, r := range families {
			p.MarkIdle(r)
			p.Set(r, schema.ClockCell(r), func(c uint64) uint64 { return uint64(schema.Clock(c).WithIdle(time.Now(), sweep.Grace)) })
		}
		return nil
	}))
}

// A sweeper of the first release takes a family whose mark stays for one without workers.
func TestOneKeepUpClearsTheIdleMarksOfVeryManyFamilies(t *testing.T) {
	store, records := withManyFamilies(t, filepath.Join(t.TempDir(), "segment"))
	sweepAsTheFirstRelease(t, store.Segment())

	store.KeepUp()

	expect.Equal(t, slices.IndexFunc(records, store.Segment().Idle), -1)
}

func TestAnIdleMarkIsClearedAfterAnotherWorkerClearedAllTheOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	store, _ := withManyFamilies(t, path)
	other, _ := withManyFamilies(t, path)
	own := registerOutOfTurn(t, store)
	sweepAsTheFirstRelease(t, store.Segment())
	other.KeepUp()

	store.KeepUp()

	expect.False(t, store.Segment().Idle(own))
}

func TestAWorkerWithNoRoomToMarkAFamilyClearsItsIdleMark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	store, _ := withManyFamilies(t, path)
	withManyFamilies(t, path)
	own := registerOutOfTurn(t, store)
	store.Segment().SetFlags(0) // as markUse does
	_, err := sweep.New(store.Segment()).Run(t.Context())
	expect.NoError(t, err)

	store.KeepUp()

	expect.False(t, store.Segment().Idle(own))
}
