package rawseg

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/shm"
)

// A File is a segment's file. Each method reads it as it is at that moment.
type File struct {
	Path string
	t    testing.TB
}

// At returns the file at a path.
func At(t testing.TB, path string) File { return File{path, t} }

// Golden returns a copy of a segment in testdata/segments, which must be sound when the test ends.
// As in the original, the heap has no pages past word 11.
func Golden(t testing.TB, name string) File {
	t.Helper()
	root, err := proctest.Root()
	expect.NoError(t, err)
	golden := At(t, filepath.Join(root, "testdata", "segments", name+".segment"))
	content := golden.bytes()
	f := At(t, testseg.Path(t))
	paged := content
	if end := golden.Word(11); end != 0 {
		paged = content[:8*end]
	}
	expect.NoError(t, os.WriteFile(f.Path, paged, 0o600))
	expect.NoError(t, os.Truncate(f.Path, int64(len(content))))
	return f
}

// Earlier returns an empty segment with the lineage of the file from which the golden segments' gauges were carried.
func Earlier(t testing.TB) File {
	t.Helper()
	f := At(t, testseg.Path(t))
	seg, err := shm.Open(f.Path, shm.Options{Size: shm.MinSize})
	expect.NoError(t, err)
	expect.NoError(t, seg.Close())
	f.SetWord(3, 1)
	f.SetWord(4, 2)
	return f
}

func (f File) bytes() []byte {
	content, err := os.ReadFile(f.Path)
	expect.NoError(f.t, err)
	return content
}

func (f File) words() []uint64 {
	content := f.bytes()
	words := make([]uint64, len(content)/8)
	_, err := binary.Decode(content, binary.LittleEndian, words)
	expect.NoError(f.t, err)
	return words
}

// Word returns the word at an offset.
func (f File) Word(offset uint64) uint64 { return f.words()[offset] }

// SetWord replaces the word at an offset.
func (f File) SetWord(offset, value uint64) {
	file, err := os.OpenFile(f.Path, os.O_WRONLY, 0)
	expect.NoError(f.t, err)
	defer file.Close()
	_, err = file.WriteAt(binary.LittleEndian.AppendUint64(nil, value), int64(8*offset))
	expect.NoError(f.t, err)
}

// Slot returns the offset of a worker's slot.
func (f File) Slot(slot uint64) uint64 { return f.Word(5)>>32 + 4*slot }

// Revive takes the locks of the workers in these slots, which then count as alive until the test ends.
func (f File) Revive(slots ...uint64) {
	file, err := os.OpenFile(f.Path, os.O_RDWR, 0)
	expect.NoError(f.t, err)
	f.t.Cleanup(func() { expect.NoError(f.t, file.Close()) })
	for _, slot := range slots {
		for _, lockedByte := range []uint64{1024 + slot, 1<<20 + f.Word(f.Slot(slot))} {
			lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(lockedByte), Len: 1}
			expect.NoError(f.t, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock))
		}
	}
}

// The phases of a record that has been logged.
const (
	Live = 2
	Idle = 3
)

// A Record is one that is not dead. Its cells are unsalted.
type Record struct {
	Key        string
	Bucket     uint64
	Phase      uint64
	Cells      []uint64
	Extensions []Extension
}

// An Extension is a further block of a record. Its cells are unsalted.
type Extension struct {
	Kind, Tag uint64
	Cells     []uint64
	Offset    uint64 // of its first word
}

func cellsOf(block []uint64) []uint64 {
	cells := make([]uint64, uint16(block[1]))
	for i := range cells {
		cells[i] = block[3+i] ^ block[0]&^3
	}
	return cells
}

func textOf(words []uint64) string {
	var text bytes.Buffer
	for _, word := range words {
		text.Write(binary.LittleEndian.AppendUint64(nil, word))
	}
	return text.String()
}

func readRecord(words []uint64, bucket, offset uint64) Record {
	block := words[offset:]
	r := Record{Bucket: bucket, Phase: block[0] & 3, Cells: cellsOf(block)}
	keyBytes := int(uint16(block[1] >> 16))
	r.Key = textOf(block[3+len(r.Cells):][:(keyBytes+7)/8])[:keyBytes]
	link := block[2] ^ block[0]&^3
	for at := link & 0xffffffff; at != 0; at = words[at+1] >> 32 {
		r.Extensions = append(r.Extensions, Extension{words[at+1] >> 16 & 0xff, words[at+2], cellsOf(words[at:]), at})
	}
	return r
}

// find ends the test unless exactly one record matches.
func (f File) find(what string, match func(Record) bool) Record {
	f.t.Helper()
	words := f.words()
	var found []Record
	for bucket, link := range words[words[7]>>32:][:uint32(words[7])] {
		for at := link & 0xffffffff; at != 0; at = words[at+1] >> 32 {
			if r := readRecord(words, uint64(bucket), at); r.Phase != 0 && match(r) {
				found = append(found, r)
			}
		}
	}
	if len(found) != 1 {
		f.t.Fatalf("%d records are %q, want 1", len(found), what)
	}
	return found[0]
}

// Record returns the record with a key.
func (f File) Record(key string) Record {
	f.t.Helper()
	return f.find(key, func(r Record) bool { return r.Key == key })
}

// Family returns the record of the only family with a name.
func (f File) Family(name string) Record {
	f.t.Helper()
	return f.find(name, func(r Record) bool {
		if !strings.HasPrefix(r.Key, "\x00\x46") {
			return false
		}
		definition := r.Definition()
		bounds := binary.LittleEndian.Uint16([]byte(definition[4:]))
		return strings.HasPrefix(definition[14+8*bounds:], name+"\xff")
	})
}

// Series returns the record of a series that has one label.
func (f File) Series(name, value string) Record {
	f.t.Helper()
	return f.Record(f.Family(name).Key[2:] + value + "\xff")
}

// Definition returns the bytes of a family's definition.
func (r Record) Definition() string { return textOf(r.Cells[17:])[:uint16(r.Cells[16])] }

// OfKind returns the record's extensions of one kind.
func (r Record) OfKind(kind uint64) (found []Extension) {
	for _, e := range r.Extensions {
		if e.Kind == kind {
			found = append(found, e)
		}
	}
	return found
}

// ShopProgram is the number of the program named "shop", worked out by the rule in docs/format.md.
const ShopProgram = 72514065
