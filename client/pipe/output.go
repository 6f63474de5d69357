package pipe

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Output says how records are printed. The zero value prints each value and a newline.
type Output struct {
	Format *kgo.RecordFormatter
	JSON   bool
	// Escape, if set, appends a harmless form of what is about to be written.
	Escape func(dst, text []byte) []byte
}

const writeBytes = 256 << 10

type printer struct {
	Output
	w       io.Writer
	pending bytes.Buffer
	encoder *json.Encoder
	escaped []byte
}

func newPrinter(o Output, w io.Writer) *printer {
	p := &printer{Output: o, w: w}
	p.encoder = json.NewEncoder(&p.pending)
	p.encoder.SetEscapeHTML(false)
	return p
}

func (p *printer) print(partition *kgo.FetchPartition, r *kgo.Record) error {
	switch {
	case p.JSON:
		if err := p.encoder.Encode(jsonOf(r)); err != nil {
			return err
		}
	case p.Format != nil:
		p.pending.Write(p.Format.AppendPartitionRecord(p.pending.AvailableBuffer(), partition, r))
	default:
		p.pending.Write(r.Value)
		p.pending.WriteByte('\n')
	}
	if p.pending.Len() < writeBytes {
		return nil
	}
	return p.flush()
}

func (p *printer) flush() error {
	text := p.pending.Bytes()
	if len(text) == 0 {
		return nil
	}
	if p.Escape != nil {
		p.escaped = p.Escape(p.escaped[:0], text)
		text = p.escaped
	}
	_, err := p.w.Write(text)
	p.pending.Reset()
	return err
}
