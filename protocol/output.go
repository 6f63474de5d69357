package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxCopiedSpan is the size up to which copying a span is cheaper than a vector entry and a pin.
	maxCopiedSpan = 2 << 10
	// maxInlineRun is the most that a run of such spans adds to the queue's own bytes, which would
	// otherwise outgrow what a pool keeps and be grown anew for each large reply.
	maxInlineRun = 32 << 10
)

// ErrUnsendable marks a failed write for which neither the client nor the network is to blame.
var ErrUnsendable = errors.New("the reply cannot be sent")

// Output is the responses queued for one connection. The zero value is ready, and an empty Output
// holds no memory. It is not safe for concurrent use.
//
// A response that the wire format cannot express fails the next write, since the client would
// otherwise wait for it forever.
type Output struct {
	queue   *queue
	sealing *sealing // nil unless the connection is encrypted
}

// Len returns the number of bytes still to be written.
func (o *Output) Len() (length int) {
	if o.sealing != nil {
		length = o.sealing.wire.Len()
	}
	if o.queue != nil {
		length += o.queue.length
	}
	return length
}

// Discard drops what is queued and releases its pins.
func (o *Output) Discard() {
	if o.sealing != nil {
		o.sealing.wire.Discard()
	}
	if o.queue != nil {
		o.queue.release()
		o.queue = nil
	}
}

// AddBytes queues a copy of bytes that are framed already.
func (o *Output) AddBytes(framed []byte) {
	q := o.open()
	q.inline, q.length = append(q.inline, framed...), q.length+len(framed)
}

// AddResponse queues a response. It keeps no reference to resp.
func (o *Output) AddResponse(correlationID int32, resp kmsg.Response) {
	q := o.open()
	start := q.beginFrame(correlationID, resp)
	encoded := resp.AppendTo(q.inline)
	if encoded == nil {
		q.fail(resp)
		return
	}
	q.inline = encoded
	q.endFrame(start, 0, resp)
}

// AddFetchResponse queues a Fetch response in which the i-th partition, counting through all
// topics, carries records[i]. It takes over the pins and keeps no reference to resp or records.
// Partitions with no records get empty ones, never null, which some clients cannot read.
func (o *Output) AddFetchResponse(correlationID int32, resp *kmsg.FetchResponse, records [][]Span) {
	o.addWithRecords(correlationID, resp, records)
}

// AddShareFetchResponse is AddFetchResponse for a ShareFetch.
func (o *Output) AddShareFetchResponse(correlationID int32, resp *kmsg.ShareFetchResponse, records [][]Span) {
	o.addWithRecords(correlationID, resp, records)
}

func (o *Output) addWithRecords(correlationID int32, resp kmsg.Response, records [][]Span) {
	// Null and empty records take the same room, so two encodings, one with each, differ exactly
	// where the records belong. No knowledge of any version's layout is needed.
	setRecords(resp, records, nil)
	withNull := encodeToScratch(resp)
	defer withNull.release()
	setRecords(resp, records, []byte{})
	withEmpty := encodeToScratch(resp)
	defer withEmpty.release()

	q := o.open()
	start := q.beginFrame(correlationID, resp)
	if withEmpty.bytes == nil {
		q.fail(resp)
		for _, spans := range records {
			ReleaseSpans(spans)
		}
		return
	}
	copied, referenced := 0, 0
	for _, spans := range records {
		if len(spans) == 0 {
			continue
		}
		at := firstDifference(withNull.bytes, withEmpty.bytes, copied)
		q.inline = append(q.inline, withEmpty.bytes[copied:at]...)
		if size := SpansLen(spans); resp.IsFlexible() {
			q.inline, copied = binary.AppendUvarint(q.inline, uint64(size)+1), at+1
		} else {
			q.inline, copied = binary.BigEndian.AppendUint32(q.inline, uint32(size)), at+4
		}
		referenced += q.addSpans(spans)
	}
	q.inline = append(q.inline, withEmpty.bytes[copied:]...)
	q.endFrame(start, referenced, resp)
}

// setRecords gives placeholder to each partition that has spans, and no records to the others.
func setRecords(resp kmsg.Response, records [][]Span, placeholder []byte) {
	i := 0
	next := func() []byte {
		if i++; i <= len(records) && len(records[i-1]) > 0 {
			return placeholder
		}
		return []byte{}
	}
	switch resp := resp.(type) {
	case *kmsg.FetchResponse:
		for t := range resp.Topics {
			for p := range resp.Topics[t].Partitions {
				resp.Topics[t].Partitions[p].RecordBatches = next()
			}
		}
	case *kmsg.ShareFetchResponse:
		for t := range resp.Topics {
			for p := range resp.Topics[t].Partitions {
				resp.Topics[t].Partitions[p].Records = next()
			}
		}
	}
	if i < len(records) {
		panic(fmt.Sprintf("protocol: records for %d partitions in a Fetch response that has %d", len(records), i))
	}
}

func encodeToScratch(resp kmsg.Response) *scratch {
	s := getScratch()
	s.bytes = resp.AppendTo(s.bytes)
	return s
}

// firstDifference returns the first position, not before at, where a and b differ. There must be one.
func firstDifference(a, b []byte, at int) int {
	for ; at+8 <= len(a); at += 8 {
		if diff := binary.LittleEndian.Uint64(a[at:]) ^ binary.LittleEndian.Uint64(b[at:]); diff != 0 {
			return at + bits.TrailingZeros64(diff)/8
		}
	}
	for a[at] == b[at] {
		at++
	}
	return at
}

func (o *Output) open() *queue {
	if o.queue == nil {
		o.queue = queues.get()
	} else {
		o.queue.compact()
	}
	return o.queue
}

// beginFrame appends a response header and returns where the frame starts.
func (q *queue) beginFrame(correlationID int32, resp kmsg.Response) int {
	start := len(q.inline)
	q.inline = binary.BigEndian.AppendUint32(append(q.inline, 0, 0, 0, 0), uint32(correlationID))
	if responseHeaderHasTags(resp) {
		q.inline = append(q.inline, 0)
	}
	return start
}

// endFrame fills in the length of the frame at start, of which referenced bytes are in spans.
func (q *queue) endFrame(start, referenced int, resp kmsg.Response) {
	size := len(q.inline) - start + referenced
	if size-frameLengthSize > math.MaxInt32 {
		q.fail(resp)
		return
	}
	binary.BigEndian.PutUint32(q.inline[start:], uint32(size-frameLengthSize))
	q.length += size
}

func (q *queue) fail(resp kmsg.Response) {
	q.err = fmt.Errorf("%w: a %s response of version %d has a field too long for the wire format",
		ErrUnsendable, kmsg.NameForKey(resp.Key()), resp.GetVersion())
	q.length++ // Callers write only when Len is not zero.
}

// addSpans queues spans and returns how many of their bytes lie outside inline.
func (q *queue) addSpans(spans []Span) (referenced int) {
	for len(spans) > 0 {
		count, size := smallRun(spans)
		switch {
		case count == 0:
			count, referenced = 1, referenced+spans[0].Len()
			q.splices = append(q.splices, splice{at: len(q.inline), Span: spans[0]})
		case size <= maxInlineRun:
			q.inline = moveSpans(q.inline, spans[:count])
		default:
			buffer := GetBuffer(size)
			referenced += size
			q.splices = append(q.splices, splice{at: len(q.inline), Span: Span{Bytes: moveSpans(buffer.B[:0], spans[:count]), Pin: buffer}})
		}
		spans = spans[count:]
	}
	return referenced
}

// smallRun measures the first spans that are better copied.
func smallRun(spans []Span) (count, size int) {
	for ; count < len(spans); count++ {
		n := spans[count].Len()
		if n > maxCopiedSpan || n > 0 && spans[count].File != nil {
			break
		}
		size += n
	}
	return count, size
}

// moveSpans appends the bytes of spans that are in memory or empty, and releases them.
func moveSpans(dst []byte, spans []Span) []byte {
	for i := range spans {
		dst = append(dst, spans[i].Bytes[:spans[i].Len()]...)
		spans[i].Release()
	}
	return dst
}
