// Package pipe moves records between streams of bytes and topics.
package pipe

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Input says how a stream holds records. The zero value is one value on each line of text.
type Input struct {
	// Delimiter ends each record, and every other byte is kept. Without it the stream is text, whose
	// byte order mark and line endings belong to no record.
	Delimiter    []byte
	KeySeparator []byte // what precedes the first is the key
	JSON         bool   // each line is as Output's JSON writes it
	Whole        bool   // the stream is one record
}

const (
	readBytes = 256 << 10
	// jsonGrowth is how much longer JSON can be than the bytes that it spells.
	jsonGrowth = 6
)

// decoder reads records.
type decoder struct {
	Input
	source   clockedReader
	scanner  *bufio.Scanner
	maxBytes int
	searched int // how much of the unfinished record holds no delimiter
}

func newDecoder(in Input, r io.Reader, maxBytes int) *decoder {
	d := &decoder{Input: in, maxBytes: maxBytes}
	if in.Delimiter == nil && !in.Whole {
		r = TextReader(r)
	}
	if in.JSON {
		maxBytes *= jsonGrowth
	}
	d.source.Reader = r
	d.scanner = bufio.NewScanner(&d.source)
	d.scanner.Buffer(make([]byte, readBytes), maxBytes+len(in.Delimiter)+len(in.KeySeparator))
	d.scanner.Split(d.split)
	return d
}

// clockedReader notes when it last read, which dates all the records of that read.
type clockedReader struct {
	io.Reader
	lastRead time.Time
}

func (r *clockedReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	r.lastRead = time.Now()
	return n, err
}

// TextReader drops a byte order mark, and turns what it marks as UTF-16 into UTF-8.
func TextReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	// Only a possible mark is worth waiting for: the decoder would hold back a short first line.
	if first, err := buffered.Peek(1); err != nil {
		return failedReader{err}
	} else if first[0] < 0xef {
		return buffered
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

var newline = []byte{'\n'}

func (d *decoder) split(data []byte, atEnd bool) (advance int, token []byte, err error) {
	delimiter := d.Delimiter
	if delimiter == nil {
		delimiter = newline
	}
	end := -1
	if !d.Whole {
		end = bytes.Index(data[d.searched:], delimiter)
	}
	switch {
	case end >= 0:
		token, advance = data[:d.searched+end], d.searched+end+len(delimiter)
	case atEnd && d.scanner.Err() != nil: // a read failed, so this record may be cut short
		return 0, nil, nil
	case atEnd && d.Whole:
		return len(data), data[:len(data):len(data)], bufio.ErrFinalToken
	case atEnd && len(data) > 0:
		token, advance = data, len(data)
	default:
		d.searched = max(len(data)-len(delimiter)+1, 0)
		return 0, nil, nil
	}
	if d.searched = 0; d.Delimiter == nil {
		token = bytes.TrimSuffix(token, []byte{'\r'})
	}
	return advance, token, nil
}

var errBlank = errors.New("the line is blank")

// next fills in a record, whose text goes in p. It returns io.EOF at the end, and errBlank for a line that holds none.
func (d *decoder) next(record *kgo.Record, p *parcel) error {
	if !d.scanner.Scan() {
		err := d.scanner.Err()
		switch {
		case err == nil:
			return io.EOF
		case errors.Is(err, bufio.ErrTooLong):
			return tooLarge(d.maxBytes)
		}
		return err
	}
	if record.Timestamp = d.source.lastRead; d.JSON {
		return decodeJSON(d.scanner.Bytes(), record)
	}
	record.Value = p.keep(d.scanner.Bytes())
	if d.KeySeparator != nil {
		var found bool
		if record.Key, record.Value, found = bytes.Cut(record.Value, d.KeySeparator); !found {
			return fmt.Errorf("it has no key separator %q", d.KeySeparator)
		}
	}
	return nil
}

func tooLarge(maxBytes int) error {
	return fmt.Errorf("it does not fit in a batch of %d bytes, the most that the topic takes (max.message.bytes)", maxBytes)
}
