package exporter

import (
	"bufio"
	"errors"
	"io"
	"mime"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
)

// An encoding is a Content-Encoding. The zero one is none.
type encoding struct {
	name string
	pool *sync.Pool // of *compressor
}

type compressor struct {
	stream interface {
		io.WriteCloser
		Reset(io.Writer)
	}
	out *bufio.Writer // compressors write in small pieces, and each would be a chunk and a system call
}

var encodings = map[string]*sync.Pool{
	"gzip": {New: func() any {
		return &compressor{new(linegzip.Writer), bufio.NewWriterSize(nil, 32<<10)}
	}},
	"zstd": {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
		return &compressor{w, bufio.NewWriterSize(nil, 32<<10)}
	}},
}

// chooseEncoding picks the first of the client's most wanted that we have. It
// compresses unless the client wants identity more.
func chooseEncoding(acceptEncoding string) (chosen encoding) {
	var best, plain float64
	for clause := range strings.SplitSeq(acceptEncoding, ",") {
		name, params, _ := mime.ParseMediaType(clause)
		weight, err := strconv.ParseFloat(params["q"], 64)
		if err != nil {
			weight = 1
		}
		if pool := encodings[name]; pool != nil && weight > best {
			chosen = encoding{name, pool}
			best = weight
		} else if name == "identity" {
			plain = weight
		}
	}
	if plain > best {
		return encoding{}
	}
	return chosen
}

func (e encoding) compress(w io.Writer, write func(io.Writer) error) error {
	if e.pool == nil {
		return write(w)
	}
	c := e.pool.Get().(*compressor)
	defer e.pool.Put(c)
	defer c.out.Reset(nil)
	c.out.Reset(w)
	c.stream.Reset(c.out)
	if err := write(c.stream); err != nil {
		return err // with no trailer, so that the part does not pass for a whole
	}
	return errors.Join(c.stream.Close(), c.out.Flush())
}
