package wire

import (
	"bytes"
	"math"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/shmetrics/shmetrics/internal/schema"
)

func TestCloseAtEachWidthOfLength(t *testing.T) {
	for _, n := range []int{0, 1, 127, 128, 1<<14 - 1, 1 << 14, 1<<21 - 1, 1 << 21} {
		content := bytes.Repeat([]byte("abc"), n/3+1)[:n]
		b, start := Open([]byte("before"), 16)
		want := protowire.AppendBytes(protowire.AppendTag([]byte("before"), 16, protowire.BytesType), content)
		if !bytes.Equal(Close(append(b, content...), start), want) {
			t.Errorf("a message of %d bytes differs from protowire's", n)
		}
	}
}

func TestHistogramDecodes(t *testing.T) {
	b := Sint(Double(Uint(nil, 1, math.MaxUint64), 2, -0.5), 5, -4)
	b = NativeSide(b, 9, nil)
	b = NativeSide(b, 12, []schema.NativeBucket{{Index: -3, Count: 5}, {Index: -2, Count: 1}, {Index: 0, Count: 1 << 40}, {Index: 1000, Count: 1}})
	b, start := Open(b, 16)
	b = Close(Label(b, 1, "name", "value"), start)

	span := func(offset int32, length uint32) *dto.BucketSpan {
		return &dto.BucketSpan{Offset: &offset, Length: &length}
	}
	got, want := &dto.Histogram{}, &dto.Histogram{
		SampleCount: new(uint64(math.MaxUint64)), SampleSum: new(-0.5), Schema: new(int32(-4)),
		PositiveSpan:  []*dto.BucketSpan{span(-3, 2), span(1, 1), span(999, 1)},
		PositiveDelta: []int64{5, -4, 1<<40 - 1, 1 - 1<<40},
		Exemplars:     []*dto.Exemplar{{Label: []*dto.LabelPair{{Name: new("name"), Value: new("value")}}}},
	}
	if err := proto.Unmarshal(b, got); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
