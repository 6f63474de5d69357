package simulator

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
	"github.com/weirmq/weir/storage/producers"
)

// A value is a serial number, a colon, a length, and that many dots. The history gets all but the dots.
var dots = bytes.Repeat([]byte{'.'}, largestValues[len(largestValues)-1])

// newValue returns a value, which lasts until the next, and its name in the history.
func (s *simulation) newValue() (value []byte, name string) {
	s.clients.written++
	length := s.random.Int64N(int64(s.shape.largestValue))
	s.value = strconv.AppendInt(append(strconv.AppendInt(s.value[:0], s.clients.written, 10), ':'), length, 10)
	name, s.value = string(s.value), append(s.value, dots[:length]...)
	return s.value, name
}

// nameOf returns a value without its dots, or whole if they are not as it says.
func nameOf(value []byte) []byte {
	end, length := bytes.IndexByte(value, ':')+1, 0
	for ; end < len(value) && value[end] != '.' && length < len(dots); end++ {
		length = 10*length + int(value[end]-'0')
	}
	if length < len(dots) && bytes.Equal(value[end:], dots[:length]) {
		return value[:end]
	}
	return value
}

// reading turns batches into a read, and skips aborted transactions in the way that Kafka's consumer does.
type reading struct {
	history.Read
	partition *partition
	aborted   []producers.Aborted
	skipping  []int64 // producer IDs
	text      strings.Builder
}

// beginReading returns the one reading that there is, so a task must end it before it waits.
func (s *simulation) beginReading(p *partition, read history.Read, aborted []producers.Aborted) *reading {
	r := &s.reading
	read.Upto, read.Records = read.From, r.Records[:0]
	r.Read, r.partition, r.aborted, r.skipping = read, p, aborted, r.skipping[:0]
	return r
}

func (r *reading) addAll(batches []byte) error {
	for len(batches) > 0 {
		b, rest, err := protocol.NextBatch(batches)
		if err == nil {
			err = r.add(b)
		}
		if err != nil {
			return err
		}
		batches = rest
	}
	return nil
}

func (r *reading) add(b protocol.Batch) error {
	if !b.ChecksumOK() {
		return fmt.Errorf("%s got a damaged batch at offset %d of %s", r.Reader, b.BaseOffset(), r.partition)
	}
	r.Upto = b.NextOffset()
	if !b.IsTransactional() {
		return b.EachRecord(r.addRecord)
	}
	r.aborted = slices.DeleteFunc(r.aborted, func(a producers.Aborted) bool {
		if a.FirstOffset < r.Upto {
			r.skipping = append(r.skipping, a.ProducerID)
		}
		return a.FirstOffset < r.Upto
	})
	switch {
	case b.IsControl():
		if commit, _, err := b.Marker(); err == nil && !commit {
			r.skipping = slices.DeleteFunc(r.skipping, func(id int64) bool { return id == b.ProducerID() })
		}
	case !slices.Contains(r.skipping, b.ProducerID()):
		return b.EachRecord(r.addRecord)
	}
	return nil
}

func (r *reading) addRecord(record protocol.Record) error {
	if r.partition.policy != history.Opaque {
		record.Value = nameOf(record.Value)
	}
	if record.Offset >= r.From {
		r.Records = append(r.Records, history.Record{Offset: record.Offset, Key: r.keep(record.Key), Value: r.keep(record.Value)})
	}
	return nil
}

// keep is string(data), with one allocation for many calls.
func (r *reading) keep(data []byte) string {
	if r.text.Cap()-r.text.Len() < len(data) {
		r.text.Reset()
		r.text.Grow(16 << 10)
	}
	r.text.Write(data)
	return r.text.String()[r.text.Len()-len(data):]
}
