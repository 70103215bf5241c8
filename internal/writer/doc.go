// Package writer is a worker's side of a segment. It registers families, binds
// series to records, and updates them. The package metrics wraps it in the types
// that users see. docs/glossary.md explains the words used here.
//
// A [Worker] is one worker. It has a [Family] for each registered definition, and
// a family hands out [Series], which are handles. A handle has a key and a
// binding. The binding says which record had that key when the handle last looked.
//
// # One increment
//
//  1. [Series.Inc] loads the binding. Its write target is the record's own cell,
//     or a stripe if the series is contended.
//  2. writeTarget.increment checks that the record is alive and not marked idle.
//     It then swaps the cell from the value that it last wrote. That is all that
//     the usual increment does.
//  3. If the swap fails, Series.update loads the cell and swaps again. After many
//     lost swaps in a short time, switchStripe gives this writer a stripe.
//  4. If the check fails, makeWritable clears the sweeper's idle mark. If the
//     record is gone, rebind finds or creates another, and step 3 is repeated.
//  5. If there is no room for a record, sendToOverflow applies the update to the
//     family's overflow series, and counts a refusal.
//
// # One new series
//
//  1. [Family.Series] makes a handle, and seriesRecord looks its key up in the segment.
//  2. If the key is absent, liveRecord makes sure that the family's own record exists.
//  3. countNewSeries raises the family's series count, or refuses at MaxSeries.
//  4. shm inserts the record, and logs it for every KeyIndex. If another worker was first, its record is
//     used and the count is lowered again.
//  5. bind points the handle at the record's cells.
//
// A worker may be killed between any two of these steps. The comments that start
// with "A death here" say what that leaves behind.
//
// # In the background
//
// Each worker has one goroutine, in background.go. It follows a replaced file, puts
// back what the worker's families need, and sweeps if nobody else does.
package writer
