package linegzip

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// A stream is a Writer, and all that went in and came out.
type stream struct {
	*Writer
	plain      []byte
	compressed bytes.Buffer
}

func start(w *Writer) *stream {
	s := &stream{Writer: w}
	w.Reset(&s.compressed)
	return s
}

func (s *stream) write(p []byte) {
	s.plain = append(s.plain, p...)
	_, _ = s.Write(p) // Close reports any error
}

func (s *stream) writeTemplate(t *Template, text []byte, holes []Hole) {
	s.plain = append(s.plain, text...)
	_ = s.WriteTemplate(t, text, holes) // Close reports any error
}

// finish closes the stream, and checks it with the standard decoder.
func (s *stream) finish(t rapid.TB) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	r, err := gzip.NewReader(bytes.NewReader(s.compressed.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got, s.plain) {
		t.Fatalf("%d bytes came back as %d others", len(s.plain), len(got))
	}
}

// randomBytes returns n bytes of one of the kinds that take different paths through a compressor.
func randomBytes(r *rand.Rand, n int) []byte {
	alphabet := []string{"", "", "a", "\x00\n", "0123456789\n", "ab{}=\" 01\n"}[r.IntN(6)]
	repeatOneIn := []int{2, 20, 1000, 1 << 30}[r.IntN(4)]
	skewed := r.IntN(4) == 0 // which gives the deepest Huffman trees
	var p []byte
	for len(p) < n {
		switch {
		case len(p) > 0 && r.IntN(repeatOneIn) == 0:
			distance := min(len(p), []int{1 + r.IntN(1<<r.IntN(18)), maxDistance - 1 + r.IntN(3)}[r.IntN(2)])
			for range r.IntN(1 << r.IntN(11)) {
				p = append(p, p[len(p)-distance])
			}
		case skewed:
			p = append(p, byte(r.ExpFloat64()*float64(1+r.IntN(2)*20)))
		case alphabet == "":
			p = append(p, byte(r.Uint32()))
		default:
			p = append(p, alphabet[r.IntN(len(alphabet))])
		}
	}
	return p[:n]
}

// join puts what fill returns between the pieces.
func join(pieces [][]byte, fill func() []byte) (text []byte, holes []Hole) {
	text = bytes.Clone(pieces[0])
	for _, piece := range pieces[1:] {
		start := len(text)
		text = append(text, fill()...)
		holes = append(holes, Hole{uint16(start), uint16(len(text))})
		text = append(text, piece...)
	}
	return text, holes
}

// writeRandomTemplate makes one template, and uses it for several texts.
func writeRandomTemplate(s *stream, r *rand.Rand) {
	holeCount := []int{r.IntN(MaxHoles), MaxHoles}[r.IntN(2)]
	maxHole := 1 << r.IntN(7)
	rest := randomBytes(r, (MaxText-holeCount*maxHole)>>r.IntN(4))
	var pieces [][]byte
	for left := holeCount; left > 0; left-- {
		n := r.IntN(2*len(rest)/(left+1) + 1)
		pieces = append(pieces, rest[:n])
		rest = rest[n:]
	}
	pieces = append(pieces, rest)
	common := randomBytes(r, r.IntN(maxHole+1))
	fill := func() []byte { return [][]byte{common, randomBytes(r, r.IntN(maxHole+1))}[r.IntN(2)] }
	template := s.NewTemplate(join(pieces, fill))
	for range 1 + r.IntN(8) {
		text, holes := join(pieces, fill)
		s.writeTemplate(template, text, holes)
	}
}

func TestAnyInputComesBack(t *testing.T) {
	w := new(Writer) // reused, as in a pool
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		start(w).write(randomBytes(r, r.IntN(1<<16))) // an abandoned stream
		s := start(w)
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, 4), 0, 12).Draw(t, "kinds") {
			switch kind {
			case 0:
				s.write(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
			case 1:
				s.write(randomBytes(r, r.IntN(1<<18)))
			case 2:
				s.write(randomBytes(r, halfWindow-1+r.IntN(3)))
			case 3:
				writeRandomHistograms(s, r)
			default:
				writeRandomTemplate(s, r)
			}
		}
		s.finish(t)
	})
}

func TestCodesAreCompleteAndWithinTheLimit(t *testing.T) {
	counts := []uint32{1, 1}
	for len(counts) < 30 { // Fibonacci's numbers give the deepest tree
		counts = append(counts, counts[len(counts)-1]+counts[len(counts)-2])
	}
	for _, limit := range []uint32{maxHeaderCode, maxBlockCode} {
		codes := make([]code, len(counts))
		buildCodes(codes, counts, limit)
		space := 0
		for symbol, c := range codes {
			if c.length == 0 || c.length > limit {
				t.Fatalf("symbol %d has %d bits, and the limit is %d", symbol, c.length, limit)
			}
			space += 1 << (limit - c.length)
		}
		if space != 1<<limit {
			t.Errorf("the codes take %d of %d words", space, 1<<limit)
		}
	}
}

// checkSize compares a finished stream with the standard compressor's default level, which client_golang uses.
func checkSize(t *testing.T, s *stream, ceiling float64) {
	t.Helper()
	var standard bytes.Buffer
	w := gzip.NewWriter(&standard)
	_, _ = w.Write(s.plain) // a Buffer takes everything
	_ = w.Close()
	ratio := float64(s.compressed.Len()) / float64(standard.Len())
	t.Logf("%.2f times the standard size", ratio)
	if ratio > ceiling {
		t.Errorf("the ceiling is %v", ceiling)
	}
}

func TestSizeOfCounters(t *testing.T) {
	const leaves, lines = 100, 140
	r := rand.New(rand.NewPCG(1, 1))
	for name, value := range map[string]func(leaf int) int{
		"small":             func(int) int { return 500 + r.IntN(1000) },
		"of any size":       func(int) int { return r.IntN(1 << r.IntN(40)) },
		"equal":             func(int) int { return 1 },
		"equal and long":    func(int) int { return 1073741824 },
		"unlike the sample": func(leaf int) int { return leaf / 10 * r.IntN(1e6) },
	} {
		t.Run(name, func(t *testing.T) {
			searched := start(new(Writer))
			templated := start(new(Writer))
			for leaf := range leaves {
				var pieces [][]byte
				for i := leaf * lines; i < (leaf+1)*lines; i++ {
					status := []int{200, 301, 404, 500, 503}[i%5]
					pieces = append(pieces, fmt.Appendf(nil, "\nrequests_total{host=\"h%d.example.com\",route=\"/item%d\",status=\"%d\"} ", i/100, i/5%20, status))
				}
				text, holes := join(append(pieces, nil), func() []byte { return []byte(strconv.Itoa(value(leaf))) })
				searched.write(text)
				templated.writeTemplate(templated.NewTemplate(text, holes), text, holes)
			}
			searched.finish(t)
			checkSize(t, searched, 1.2)
			templated.finish(t)
			checkSize(t, templated, 1.4) // each leaf spells out its first line
		})
	}
}

func TestSizeOfSourceCode(t *testing.T) {
	text, err := os.ReadFile("writer_test.go")
	if err != nil {
		t.Fatal(err)
	}
	s := start(new(Writer))
	s.write(text)
	s.finish(t)
	checkSize(t, s, 1.3)
}

var errBroken = errors.New("broken")

type brokenWriter struct{ calls int }

func (w *brokenWriter) Write([]byte) (int, error) {
	w.calls++
	return 0, errBroken
}

func TestAnErrorEndsTheStream(t *testing.T) {
	noise := make([]byte, 1<<18)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	var dst brokenWriter
	w := new(Writer)
	w.Reset(&dst)
	_, writeErr := w.Write(noise)
	templateErr := w.WriteTemplate(w.NewTemplate(noise[:100], nil), noise[:100], nil)
	for i, err := range []error{writeErr, templateErr, w.Close()} {
		if !errors.Is(err, errBroken) {
			t.Errorf("call %d returned %v", i, err)
		}
	}
	if dst.calls != 1 {
		t.Errorf("the destination was written %d times", dst.calls)
	}
}
