// Package linegzip writes gzip (RFC 1952), and is fastest for a page of metrics.
//
// A page is sorted lines that each end in a number. So a line mostly starts as
// the line before it does, and its number repeats nothing. A general compressor
// has to search for both facts at every line. Here they are the first guess.
// Every guess is checked against the bytes, so any input is compressed correctly.
//
// Most lines also differ from the last page's only in their numbers. A Template
// keeps the matches among such lines, so that they are not searched for again.
// A histogram's lines are so regular that WriteHistogram knows their matches beforehand.
package linegzip

import (
	"hash/crc32"
	"io"
)

// streamHeader says: gzip, deflate, no flags, no time, fastest compression, unknown system.
const streamHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x04\xff"

// sendAt is how much output is collected for one write, each of which may be a system call.
const sendAt = 64 << 10

// A Writer compresses one stream at a time. Call Reset before each, the first included.
type Writer struct {
	dst        io.Writer
	err        error     // the first from dst
	remainder  remainder // of the input
	size       uint32    // of the input, modulo 2^32
	encoder    encoder
	matcher    matcher
	run        run
	builder    templateBuilder
	histograms histograms
}

// Reset starts a stream, and drops whatever is left of the last one.
func (w *Writer) Reset(dst io.Writer) {
	w.dst = dst
	w.err = nil
	w.remainder = ^remainder(0)
	w.size = 0
	w.run = run{}
	w.histograms.written = 0
	w.matcher.forget()
	w.matcher.block.reset()
	w.encoder.inBlock = false
	copy(w.encoder.out[:], streamHeader)
	w.encoder.end = bitPosition{index: uint32(len(streamHeader))}
}

// Write compresses p. Some of the result may be held back until Close.
func (w *Writer) Write(p []byte) (int, error) {
	w.endHistograms()
	taken := w.compress(p)
	return taken, w.err
}

// compress searches p for matches, and returns how much of it was taken before any error.
func (w *Writer) compress(p []byte) (taken int) {
	w.addToChecksum(p)
	for taken < len(p) && w.err == nil {
		w.run = run{}
		taken += w.matcher.fill(p[taken:])
		if w.matcher.filled == halfWindow {
			w.matcher.finishHalf()
		}
		if b := &w.matcher.block; b.isFull() {
			w.writeBlock(b.countSymbols(), false)
		}
	}
	return taken
}

// Close ends the stream. It does not close the destination.
func (w *Writer) Close() error {
	w.endHistograms()
	w.matcher.finishHalf()
	w.writeBlock(w.matcher.block.countSymbols(), true)
	e := &w.encoder
	e.endBlock()
	e.write(code{0, -e.end.count % 8}) // up to a whole byte
	e.write(code{uint32(^w.remainder), 32})
	e.write(code{w.size, 32})
	w.send()
	return w.err
}

func (w *Writer) addToChecksum(p []byte) {
	w.remainder = ^remainder(crc32.Update(uint32(^w.remainder), crc32.IEEETable, p))
	w.size += uint32(len(p))
}

// writeBlock writes and empties the matcher's block, and returns the bits that its content took.
// The block stays open for more.
func (w *Writer) writeBlock(counts [symbolCount]uint32, isLast bool) (bits int) {
	e := &w.encoder
	e.startBlock(&counts, isLast)
	start := e.end.bits()
	e.writeContent(&w.matcher.block)
	bits = e.end.bits() - start
	w.matcher.block.reset()
	w.sendIfMuch()
	return bits
}

func (w *Writer) sendIfMuch() {
	if w.encoder.end.index >= sendAt {
		w.send()
	}
}

// send passes on the whole bytes of output. After an error it drops them.
func (w *Writer) send() {
	out := w.encoder.take()
	if w.err == nil {
		_, w.err = w.dst.Write(out)
	}
}
