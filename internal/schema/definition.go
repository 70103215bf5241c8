// Package schema says how metric families and series are laid out in a
// segment's records. Workers write by it, and the sweeper and exporter read by
// it. docs/format.md describes the same for other languages.
package schema

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
)

// A Type is a kind of metric.
type Type uint8

const (
	Counter Type = iota + 1
	Gauge
	Histogram
	Summary
)

func (t Type) String() string { return [...]string{"", "counter", "gauge", "histogram", "summary"}[t] }

// A Mode says how a gauge combines what workers write.
type Mode uint8

const (
	Shared Mode = iota
	LiveSum
	LiveMax
	LiveMin
	PerWorker
	PerProcess // as PerWorker, but labelled as in Python's prometheus_client
	LiveAverage
	LiveSumIfAny // as LiveSum, but a series with no share is not shown
)

// Label names that the page adds.
const (
	ReservedPrefix = "shmetrics_"
	OverflowLabel  = "shmetrics_overflow"
	SegmentLabel   = "shmetrics_segment"
	WorkerLabel    = "worker"
	ProcessLabel   = "pid"
)

// Limits of a family.
const (
	MaxNameLen    = 1024
	MaxLabels     = 256
	MaxBounds     = 1024
	MaxHelpLen    = 32 << 10
	MaxValuesLen  = 8 << 10 // of a series' label values, with one more byte for each
	maxEncodedLen = 32 << 10
)

// A Definition is the shape of a family. Changing any of it makes another family.
type Definition struct {
	Name   string
	Type   Type
	Mode   Mode
	Labels []string
	Bounds []float64 // a histogram's upper bounds, without +Inf

	Native        bool
	Resolution    int8 // the schema of native buckets
	ZeroThreshold float64
}

// Validate says what is wrong with a definition.
func (d *Definition) Validate() error {
	switch {
	case !model.LegacyValidation.IsValidMetricName(d.Name):
		return errors.New("the name must match [a-zA-Z_:][a-zA-Z0-9_:]*")
	case strings.HasPrefix(d.Name, model.ReservedLabelPrefix):
		return errors.New("names that start with __ are reserved")
	case len(d.Name) > MaxNameLen:
		return fmt.Errorf("the name is longer than %d bytes", MaxNameLen)
	case d.Type < Counter || d.Type > Summary:
		return fmt.Errorf("type %d is unknown", d.Type)
	case d.Mode > LiveSumIfAny || d.Mode != Shared && d.Type != Gauge:
		return fmt.Errorf("mode %d is unknown", d.Mode)
	case d.Type != Histogram && (d.Native || len(d.Bounds) > 0):
		return errors.New("only a histogram has buckets")
	case d.Resolution < MinResolution || d.Resolution > MaxResolution:
		return fmt.Errorf("native schema %d is unknown", d.Resolution)
	case !(d.ZeroThreshold >= 0) || math.IsInf(d.ZeroThreshold, 0):
		return fmt.Errorf("the zero threshold is %v", d.ZeroThreshold)
	case len(d.Labels) > MaxLabels:
		return fmt.Errorf("there are more than %d labels", MaxLabels)
	case len(d.Bounds) > MaxBounds:
		return fmt.Errorf("there are more than %d buckets", MaxBounds)
	case len(d.encode()) > maxEncodedLen:
		return fmt.Errorf("the label names take more than %d KiB", maxEncodedLen>>10)
	}
	return errors.Join(d.validateLabels(), d.validateBounds())
}

func (d *Definition) validateLabels() error {
	for i, name := range d.Labels {
		switch {
		case !model.LegacyValidation.IsValidLabelName(name):
			return fmt.Errorf("the label name %q must match [a-zA-Z_][a-zA-Z0-9_]*", name)
		case strings.HasPrefix(name, model.ReservedLabelPrefix), strings.HasPrefix(name, ReservedPrefix):
			return fmt.Errorf("the label name %q is reserved, like all that start with __ or %s", name, ReservedPrefix)
		case slices.Contains(d.Labels[:i], name):
			return fmt.Errorf("the label %q is repeated", name)
		case name == model.BucketLabel && d.Type == Histogram, name == model.QuantileLabel && d.Type == Summary:
			return fmt.Errorf("the label name %q is reserved in a %v", name, d.Type)
		case name == WorkerLabel && d.Mode == PerWorker, name == ProcessLabel && d.Mode == PerProcess:
			return fmt.Errorf("the label name %q is reserved in a per-worker gauge", name)
		}
	}
	return nil
}

func (d *Definition) validateBounds() error {
	for i, b := range d.Bounds {
		switch {
		case math.IsNaN(b):
			return errors.New("a bucket is NaN")
		case math.IsInf(b, 1):
			return errors.New("only the last bucket may be +Inf")
		case i > 0 && b <= d.Bounds[i-1]:
			return fmt.Errorf("the buckets must increase, but %v follows %v", b, d.Bounds[i-1])
		}
	}
	return nil
}

// Describe spells the definition for a log, as in "histogram wait{queue}, buckets 1 2".
func (d *Definition) Describe() string {
	text := fmt.Sprintf("%v %s{%s}", d.Type, d.Name, strings.Join(d.Labels, ","))
	// A default gauge is stored as a Shared one, so naming that mode would mislead.
	if d.Type == Gauge && d.Mode != Shared {
		text += ", mode " + [...]string{LiveSum: "live sum", "live max", "live min", "per worker", "per process", "live average", "live sum if any"}[d.Mode]
	}
	if d.Native {
		text += fmt.Sprintf(", native with schema %d and zero threshold %g", d.Resolution, d.ZeroThreshold)
	}
	if len(d.Bounds) > 0 {
		text += ", buckets " + strings.Trim(fmt.Sprint(d.Bounds), "[]")
	}
	return text
}

// Names returns the names that a family takes on a page.
func Names(name string, t Type) []string {
	switch t {
	case Histogram:
		return []string{name, name + "_count", name + "_sum", name + "_bucket"}
	case Summary:
		return []string{name, name + "_count", name + "_sum"}
	}
	return []string{name}
}

// An ID names a family by a hash of its definition. Its first byte is never
// zero, which keeps series out of the catalog.
type ID [8]byte

// Word returns the ID as a cell holds it.
func (id ID) Word() uint64 { return binary.LittleEndian.Uint64(id[:]) }

// IDOfWord undoes Word.
func IDOfWord(word uint64) (id ID) {
	binary.LittleEndian.PutUint64(id[:], word)
	return id
}

// ID returns the family's id, which is the same in every segment.
func (d *Definition) ID() ID { return idOf(d.encode()) }

// UnorderedID returns an id that is the same for every order of the labels.
func (d *Definition) UnorderedID() ID {
	sorted := *d
	sorted.Labels = slices.Sorted(slices.Values(d.Labels))
	return sorted.ID()
}

// EqualButForOrder reports whether two definitions differ at most in the order of their labels.
func (d *Definition) EqualButForOrder(other *Definition) bool {
	relabelled := *other
	relabelled.Labels = d.Labels
	sameLabels := slices.Equal(slices.Sorted(slices.Values(d.Labels)), slices.Sorted(slices.Values(other.Labels)))
	return sameLabels && d.Equal(&relabelled)
}

func idOf(encoded []byte) (id ID) {
	binary.BigEndian.PutUint64(id[:], checksum(encoded)|1<<63)
	return id
}

func checksum(b []byte) uint64 {
	h := fnv.New64a()
	h.Write(b)
	return h.Sum64()
}

// Equal reports whether two definitions are of one family.
func (d *Definition) Equal(other *Definition) bool { return bytes.Equal(d.encode(), other.encode()) }

const definitionHead = 14

func (d *Definition) encode() []byte {
	b := []byte{byte(d.Type), byte(d.Mode), 0, byte(d.Resolution)}
	if d.Native {
		b[2] = 1
	}
	b = binary.LittleEndian.AppendUint16(b, uint16(len(d.Bounds)))
	b = binary.LittleEndian.AppendUint64(b, math.Float64bits(d.ZeroThreshold))
	for _, bound := range d.Bounds {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(bound))
	}
	return AppendValues(AppendValues(b, d.Name), d.Labels...)
}

func decodeDefinition(b []byte) (d Definition, err error) {
	if len(b) < definitionHead {
		return d, errors.New("the definition is cut short")
	}
	d = Definition{Type: Type(b[0]), Mode: Mode(b[1]), Native: b[2] != 0, Resolution: int8(b[3])}
	bounds := int(binary.LittleEndian.Uint16(b[4:]))
	rest := b[definitionHead:]
	d.ZeroThreshold = math.Float64frombits(binary.LittleEndian.Uint64(b[6:]))
	for ; bounds > 0 && len(rest) >= 8; bounds, rest = bounds-1, rest[8:] {
		d.Bounds = append(d.Bounds, math.Float64frombits(binary.LittleEndian.Uint64(rest)))
	}
	for text := range Values(rest) {
		if d.Name == "" {
			d.Name = string(text)
		} else {
			d.Labels = append(d.Labels, string(text))
		}
	}
	if !bytes.Equal(d.encode(), b) {
		return d, errors.New("the definition is malformed")
	}
	return d, d.Validate()
}
