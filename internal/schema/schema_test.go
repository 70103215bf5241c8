package schema

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestADefinitionSurvivesEncoding(t *testing.T) {
	d := Definition{Name: "h", Type: Histogram, Labels: []string{"b", "a"}, Bounds: []float64{-1, 0.5}, Native: true, Resolution: -2, ZeroThreshold: 0.25}
	encoded := d.encode()
	decoded, err := decodeDefinition(encoded)
	expect.NoError(t, err)
	expect.DeepEqual(t, decoded.Labels, d.Labels)
	expect.DeepEqual(t, decoded.Bounds, d.Bounds)
	expect.Equal(t, decoded.Resolution, d.Resolution)
	for cut := range len(encoded) {
		shorter, err := decodeDefinition(encoded[:cut])
		if err == nil && shorter.ID() == d.ID() {
			t.Errorf("%d of its bytes pass for the whole definition", cut)
		}
	}
}

func TestOnlyTheUnorderedIDIgnoresTheOrderOfLabels(t *testing.T) {
	ab := Definition{Name: "c", Type: Counter, Labels: []string{"a", "b"}}
	ba := Definition{Name: "c", Type: Counter, Labels: []string{"b", "a"}}
	ac := Definition{Name: "c", Type: Counter, Labels: []string{"a", "c"}}
	expect.NotEqual(t, ab.ID(), ba.ID())
	expect.Equal(t, ab.UnorderedID(), ba.UnorderedID())
	expect.True(t, ab.EqualButForOrder(&ba))
	expect.False(t, ab.EqualButForOrder(&ac))
}

func TestKeysKeepTheirValuesApart(t *testing.T) {
	id := ID{0x80}
	key := AppendValues(id[:], "a\x00", "", "bad\xff")
	got, values, ok := SplitKey(key)
	expect.True(t, ok)
	expect.Equal(t, got, id)
	expect.Equal(t, string(values), "a\x00\xff\xffbad\uFFFD\xff")
	expect.True(t, ValidValues(values, 3))
	expect.False(t, ValidValues(values, 2))
	_, _, ok = SplitKey(id.FamilyKey())
	expect.False(t, ok)
}

func TestPackedBytesNoticeAChangedCell(t *testing.T) {
	cells := packBytes(nil, []byte("nine byte"))
	text, ok := unpackBytes(nil, cells)
	expect.True(t, ok)
	expect.Equal(t, string(text), "nine byte")
	cells[2]++
	_, ok = unpackBytes(nil, cells)
	expect.False(t, ok)
}

func TestACountStaysWholeUntilAFraction(t *testing.T) {
	large := Count(1 << 60).Plus(1)
	expect.Equal(t, large, 1<<60+1)
	fraction := Count(2).Plus(0.5)
	expect.AtLeast(t, fraction, WholeLimit)
	expect.Equal(t, fraction.Plus(1).Float(), 3.5)
	expect.Equal(t, Count(0).Plus(math.Inf(1)).Float(), math.Inf(1))
}

func TestIdleTimeIsNeverOverstated(t *testing.T) {
	marked := time.Date(2030, 1, 1, 0, 0, 0, 123e6, time.UTC)
	for _, ttl := range []time.Duration{time.Second, 24 * time.Hour, MaxTTL} {
		clock := Clock(0).WithCreated(marked).WithIdle(marked, ttl)
		unit, _ := tick(ttl)
		idle, known := clock.IdleFor(marked.Add(ttl), ttl)
		expect.True(t, known)
		expect.AtMost(t, idle, ttl)
		expect.AtLeast(t, idle, ttl-2*unit)
		_, known = clock.IdleFor(marked.Add(-time.Hour), ttl)
		expect.False(t, known)
		expect.Equal(t, clock.Created(), marked.UnixMilli())
	}
}

func TestASeriesCountIsCorrectedOnlyAsFarAsAWalkProves(t *testing.T) {
	before := SeriesCount(0).Plus(10, 0)
	expect.Equal(t, before.Corrected(before, 7).Series(), 7)
	expect.Equal(t, before.Corrected(before, 12).Series(), 12)
	// The walk may have missed all three that were added meanwhile.
	expect.Equal(t, before.Plus(3, 0).Corrected(before, 10).Series(), 13)
	expect.Equal(t, before.Plus(3, 0).Corrected(before, 8).Series(), 11)
}

func TestALaterFamilyHidesOneThatSharesAnyName(t *testing.T) {
	family := func(name string, kind Type, stamp uint64) *Family {
		return &Family{Definition: &Definition{Name: name, Type: kind}, Registered: stamp}
	}
	count := family("x_count", Gauge, 3)
	histogram := family("x", Histogram, 2)
	gauge := family("x", Gauge, 1)
	ResolveConflicts([]*Family{gauge, histogram, count})
	expect.Equal(t, count.HiddenBy, nil)
	expect.Equal(t, histogram.HiddenBy, count)
	expect.Equal(t, gauge.HiddenBy, nil) // a hidden family hides nothing
}

func TestANativeBucketIncludesItsUpperBound(t *testing.T) {
	d := Definition{ZeroThreshold: 0.25}
	bucket := func(v float64) int32 { return coarsen(d.NativeIndexOf(v).index, MaxResolution) }
	expect.Equal(t, bucket(1), 0)
	expect.Equal(t, bucket(math.Nextafter(1, 2)), 1)
	expect.Equal(t, bucket(-2), 1)
	expect.Equal(t, d.NativeIndexOf(-2).Sign, Negative)
	expect.Equal(t, d.NativeIndexOf(0.25).Sign, Zero)
}

func TestValidValuesAreTerminatedText(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	pieces := []string{"\xff", "\xff", "a", "1234567", "\x00", "\x7f", "é", "\x80", "\xfe"}
	for round := range 20_000 {
		var key string
		for range random.IntN(8) {
			key += pieces[random.IntN(len(pieces)-3*(round%2))] // every other key is ASCII
		}
		values := strings.Split(key, "\xff")
		isText := !slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) })
		isTerminated := values[len(values)-1] == ""
		for n := range 4 {
			if want := isText && isTerminated && n == len(values)-1; ValidValues([]byte(key), n) != want {
				t.Fatalf("%q as %d values: want %v", key, n, want)
			}
		}
	}
}

func TestNativeIndexOfAgreesWithASearchOfTheBounds(t *testing.T) {
	var d Definition
	for _, exponent := range []int{-1073, -1040, -1021, -1, 0, 1, 1024} {
		for _, fraction := range fractions {
			bound := math.Ldexp(fraction, exponent)
			for _, v := range []float64{math.Nextafter(bound, 0), bound, math.Nextafter(bound, math.MaxFloat64), bound * 1.001} {
				if v == 0 {
					continue
				}
				ownFraction, ownExponent := math.Frexp(v)
				place, _ := slices.BinarySearch(fractions[:], ownFraction)

				got := d.NativeIndexOf(v)

				expect.Equal(t, got, NativeIndex{Positive, int32(place + (ownExponent-1)<<MaxResolution)})
			}
		}
	}
}
