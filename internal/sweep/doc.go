// Package sweep decides what a sweep removes: expired series, dead workers'
// shares, and families that nobody uses. The exporter and the workers run the
// same code. The package shm does the locking, walking and freeing.
// docs/glossary.md explains the words used here.
//
// # One sweep
//
//  1. [Sweeper.RunIfDue] returns at once if any process has swept recently.
//     Otherwise it tries the sweep lock, and never waits for it.
//  2. The sweeper reads the catalog, which has every family and its settings.
//  3. reviewFamilies finds out how long each family has gone without a worker.
//     If the family that holds a name has lost its workers, an earlier family
//     that still has some gets the name back. A family whose program has changed
//     its labels is discarded.
//  4. The sweeper chooses what to walk. It takes the whole dictionary if anything has
//     changed since the last whole walk, but not more often than every few seconds.
//     Otherwise it takes only the chains that have series with a TTL, if any.
//  5. shm walks those chains, and calls visit for each live record. visit drops
//     dead workers' shares, counts the series, and expires it if its TTL is over.
//     shm frees the deleted records, and what killed workers leaked.
//  6. After a whole walk, updateFamilies corrects each family's series count. It
//     removes the families that are empty and have no worker.
//
// # Expiry
//
// Writers never read a clock. Instead the sweeper marks a series idle, and notes
// the time in the series' last cell. A writer cannot update a marked series
// without clearing the mark. So a series that still bears the mark one TTL later
// has not been written in that time, and the sweeper deletes it.
// A family that refuses new series and has no TTL gets [FloodTTL] meanwhile.
package sweep
