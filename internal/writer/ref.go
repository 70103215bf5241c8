package writer

// A FamilyRef is embedded in each vector of the package metrics. It lets this
// module's adapters reach the vector's family, and adds nothing to the vector's API.
type FamilyRef struct{ target *Family }

// RefTo returns a reference to f.
func RefTo(f *Family) FamilyRef { return FamilyRef{f} }

func (r FamilyRef) referredFamily() *Family { return r.target }

// A Vector is a vector of the package metrics, of any kind.
type Vector interface{ referredFamily() *Family }

// FamilyOf returns the family that a vector writes.
func FamilyOf(v Vector) *Family { return v.referredFamily() }

// A StoreRef is embedded in the Registry of the package metrics, as a FamilyRef is in a vector.
type StoreRef struct {
	target    *Store
	spellings *spellings
	// forAdapter means that names have been escaped, and reserved in their source's spelling.
	forAdapter bool
}

// RefToStore returns a reference to s.
func RefToStore(s *Store) StoreRef {
	return StoreRef{target: s, spellings: &spellings{byName: map[string]*Spelling{}}}
}

func (r *StoreRef) referredStore() *StoreRef { return r }

// A Registry is the Registry of the package metrics.
type Registry interface{ referredStore() *StoreRef }

// StoreOf returns the store that a registry writes.
func StoreOf(r Registry) *Store { return r.referredStore().target }
