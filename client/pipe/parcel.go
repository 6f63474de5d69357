package pipe

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// parcel is the memory of a run of records on their way out. It is used again once all are acknowledged,
// since collecting it would be a quarter of the work of sending short lines.
type parcel struct {
	records [256]numbered
	used    int
	text    []byte       // what the records' keys and values point into
	holds   atomic.Int32 // one for each record that was sent and is not acknowledged, and one while it is being filled
}

// numbered is a record and its Context, through which an answer finds the record's place in the stream.
type numbered struct {
	context.Context
	record kgo.Record
	number int64
	parcel *parcel
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

func newParcel() *parcel {
	p := parcels.Get().(*parcel)
	p.holds.Store(1)
	return p
}

func (p *parcel) full() bool { return p.used == len(p.records) || len(p.text) >= readBytes }

// keep copies text. It never returns nil, which would make an empty value a tombstone.
func (p *parcel) keep(text []byte) []byte {
	if len(text) == 0 {
		return []byte{}
	}
	start := len(p.text)
	p.text = append(p.text, text...)
	return p.text[start:len(p.text):len(p.text)]
}

// send counts the first unused record as sent.
func (p *parcel) send() {
	p.used++
	p.holds.Add(1)
}

func (p *parcel) release() {
	// One that a long line has stretched is left to the collector.
	if p.holds.Add(-1) == 0 && cap(p.text) <= 2*readBytes {
		clear(p.records[:])
		p.used, p.text = 0, p.text[:0]
		parcels.Put(p)
	}
}
