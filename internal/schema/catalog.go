package schema

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/shm"
)

// A Catalog is all the families of a segment.
type Catalog struct {
	Families []*Family // latest registration first
	// Unreadable holds the families that are damaged or of a later version.
	Unreadable map[ID]bool
	// Limits has every limit that is set, by name. A name need not have a family.
	Limits map[string]Limit
	Runs   map[Program]shm.Record
	Damage []error
}

// ReadCatalog reads every family and resolves their conflicts. It fails only if ctx ends.
func ReadCatalog(ctx context.Context, seg *shm.Segment) (c Catalog, err error) {
	records, err := seg.Catalog(ctx)
	if errors.Is(err, shm.ErrCorrupt) {
		c.Damage = append(c.Damage, err)
	} else if err != nil {
		return c, err
	}
	c.Unreadable = map[ID]bool{}
	c.Limits = map[string]Limit{}
	c.Runs = map[Program]shm.Record{}
	for _, r := range records {
		key, _ := seg.Key(r, nil)
		if name, isLimit := LimitOfKey(key); isLimit {
			if limit := ReadLimit(seg, r); limit.IsSet() {
				c.Limits[name] = limit
			}
			continue
		}
		if program, isRun := ProgramOfRunKey(key); isRun && r.Len() == runCells {
			c.Runs[program] = r
			continue
		}
		if bytes.HasPrefix(key, []byte(marksMark)) {
			continue
		}
		switch f, err := ReadFamily(seg, r); {
		case err == nil:
			c.Families = append(c.Families, &f)
		case errors.Is(err, shm.ErrCorrupt):
			c.Damage = append(c.Damage, err)
			fallthrough
		case errors.Is(err, ErrForeign):
			c.Unreadable[f.ID] = true
		}
	}
	ResolveConflicts(c.Families)
	return c, nil
}

// ResolveConflicts sorts families, latest registration first. It sets HiddenBy in
// each one that wants a name which a later one has, unless the two differ only
// in their labels. It sets Variants in those.
func ResolveConflicts(families []*Family) {
	slices.SortFunc(families, func(a, b *Family) int {
		return cmp.Or(cmp.Compare(b.Registered, a.Registered), bytes.Compare(a.ID[:], b.ID[:]))
	})
	owners := make(map[string]*Family, len(families))
	earlierVariants := map[*Family][]*Family{}
	for _, f := range families {
		names := Names(f.Name, f.Type)
		f.HiddenBy = nil
		f.Variants = nil
		var owner *Family
		for _, name := range names {
			owner = cmp.Or(owner, owners[name])
		}
		switch {
		case owner == nil:
			for _, name := range names {
				owners[name] = f
			}
		case f.IsVariantOf(owner.Definition):
			earlierVariants[owner] = append(earlierVariants[owner], f)
		default:
			f.HiddenBy = owner
		}
	}
	for owner, earlier := range earlierVariants {
		linkVariants(append(earlier, owner))
	}
}

// A CatalogFollower tells its owner which of the catalog's chains have changed.
// The zero value has seen nothing yet.
type CatalogFollower struct {
	started bool
	next    uint64 // the first change in the ring that has not been seen
}

// Follow calls changed for each chain of the catalog that may have changed since the last call.
func (c *CatalogFollower) Follow(seg *shm.Segment, changed func(bucket uint32)) {
	keys, deletes := seg.Counts()
	end := keys + deletes
	inRing := c.started && end >= c.next
	// The change after the last counted one may have been made too.
	for n := c.next; inRing && n <= end; n++ {
		bucket, known := seg.Changed(n)
		inRing = known || n == end
		if known && bucket < seg.CatalogBuckets() {
			changed(bucket)
		}
	}
	if !inRing {
		for bucket := range seg.CatalogBuckets() {
			changed(bucket)
		}
	}
	c.started = true
	c.next = end
}

// A CatalogCache reads the catalog again and again. It decodes the definitions
// only when the catalog has changed. The zero value is ready to use.
type CatalogCache struct {
	follower CatalogFollower
	catalog  Catalog
	valid    bool
}

// Read is ReadCatalog, but the families' help and the Limits may be out of date.
// If same is true, the result has the last one's families, in the same order and with the same conflicts.
func (c *CatalogCache) Read(ctx context.Context, seg *shm.Segment) (catalog Catalog, same bool, err error) {
	c.follower.Follow(seg, func(uint32) { c.valid = false })
	same = true
	loop := yield.New(ctx)
	for i := 0; c.valid && i < len(c.catalog.Families); i++ {
		f := c.catalog.Families[i]
		before := f.Registered
		c.valid = f.RefreshCells(seg) == nil
		same = same && f.Registered == before
		if err := loop.Step(); err != nil {
			c.valid = false
			return Catalog{}, false, err
		}
	}
	if !c.valid {
		c.catalog, err = ReadCatalog(ctx, seg)
		c.valid = err == nil && len(c.catalog.Damage) == 0
		return c.catalog, false, err
	}
	if !same {
		ResolveConflicts(c.catalog.Families)
	}
	return c.catalog, same, nil
}

// Forget makes the next Read start afresh. Call it after changing a family that Read returned.
func (c *CatalogCache) Forget() { c.valid = false }
