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
