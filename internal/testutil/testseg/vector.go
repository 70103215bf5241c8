package testseg

import (
	"reflect"

	"github.com/shmetrics/shmetrics/internal/writer"
)

// A Vector is a vector of the package metrics, of any kind.
type Vector interface{ Reset() }

// FamilyOf returns the family that a vector writes. It reads a private field,
// since the package metrics offers no way there.
func FamilyOf(v Vector) *writer.Family {
	return (*writer.Family)(reflect.ValueOf(v).Elem().FieldByName("family").UnsafePointer())
}
