package broker

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// An entry of a list can take one byte on the wire, and hundreds once decoded and answered, so
// socket.request.max.bytes alone does not bound what a request costs.
const (
	maxRequestEntries = 250_000
	// maxRecordlessRequest bounds what is decoded before its entries can be counted.
	maxRecordlessRequest = 8 << 20
	// These are too small to do harm. A fetch keeps its entries for longer than others, and a write for less long.
	maxUncountedRequest = 16 << 10
	maxUncountedFetch   = 2 << 10
	maxUncountedEntries = 64
	maxUncountedWrites  = 2048
	// entryBytes is about what one entry takes by the time it is answered.
	entryBytes = 512
	// nameBytesPerEntry is longer than any topic's name.
	nameBytesPerEntry = 256
	// wireBytesPerEntry is about the least that decodes to entryBytes.
	wireBytesPerEntry = 32
	recordErrorBytes  = 128
)

var errSwollen = protocol.Errorf(kerr.RequestTimedOut, "the batch was not written: those before it took too much memory when decompressed")

// decodeWithinLimits reads a request whose version is set, and holds memory for its entries.
func (c *conn) decodeWithinLimits(req kmsg.Request, body []byte) error {
	b := c.node.budget
	fetch, _ := req.(*kmsg.FetchRequest)
	if len(body) <= maxUncountedFetch || len(body) <= maxUncountedRequest && fetch == nil {
		return req.ReadFrom(body)
	}
	if _, produce := req.(*kmsg.ProduceRequest); produce {
		bytes, err := b.bytesForEntries(countProduceEntries(req, body))
		if err == nil && bytes > maxUncountedWrites*entryBytes {
			err = c.decoded.Take(c.ctx, b.decoded, bytes, c.frames.ticket(c.arrived))
		}
		if err != nil {
			return err
		}
		return req.ReadFrom(body)
	}
	growth := decodingGrowth()[req.Key()]
	if limit := min(maxRecordlessRequest, b.Decoding/growth); int64(len(body)) > limit {
		return fmt.Errorf("it takes %d bytes, and with memory.max.bytes=%d the limit is %d", len(body), c.node.static.MemoryMaxBytes, limit)
	}
	if err := c.decoded.Take(c.ctx, b.decoded, growth*int64(len(body)), c.frames.ticket(c.arrived)); err != nil {
		return err
	}
	if err := req.ReadFrom(body); err != nil {
		return err
	}
	bytes, err := b.bytesForEntries(countRequestEntries(req))
	if err == nil {
		c.decoded.Set(b.decoded, bytes)
	}
	return err
}

func (b *budget) bytesForEntries(entries int) (int64, error) {
	if limit := min(maxRequestEntries, b.Decoded/entryBytes); int64(entries) > limit {
		return 0, fmt.Errorf("it lists more than %d topics, partitions or other entries", limit)
	}
	if entries <= maxUncountedEntries {
		return 0, nil
	}
	return int64(entries) * entryBytes, nil
}

// decodingGrowth gives, by API key, about the most that decoding allocates for each byte of a request.
// kmsg believes any list's length up to the number of bytes that are left, at each depth.
var decodingGrowth = sync.OnceValue(func() (growth [kmsg.MaxKey + 1]int64) {
	const forTags = 100
	for key := range growth {
		if req := kmsg.RequestForKey(int16(key)); req != nil {
			growth[key] = max(nestedElementBytes(reflect.TypeOf(req).Elem()), forTags)
		}
	}
	return growth
})

// nestedElementBytes returns the greatest sum of the sizes of list elements that lie one within another.
func nestedElementBytes(t reflect.Type) (most int64) {
	if t.Kind() == reflect.Slice {
		return int64(t.Elem().Size()) + nestedElementBytes(t.Elem())
	}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		most = max(most, nestedElementBytes(t.Field(i).Type))
	}
	return most
}

// countRequestEntries spares Fetch the cost of reflection.
func countRequestEntries(req kmsg.Request) (count int) {
	fetch, ok := req.(*kmsg.FetchRequest)
	if !ok {
		return countEntries(reflect.ValueOf(req).Elem())
	}
	count = fetch.UnknownTags.Len() + fetch.ReplicaState.UnknownTags.Len()
	for i := range fetch.Topics {
		topic := &fetch.Topics[i]
		count += 1 + topic.UnknownTags.Len() + len(topic.Partitions)*(1+len(topic.Topic)/nameBytesPerEntry)
		for j := range topic.Partitions {
			count += topic.Partitions[j].UnknownTags.Len()
		}
	}
	for i := range fetch.ForgottenTopics {
		count += 1 + fetch.ForgottenTopics[i].UnknownTags.Len() + len(fetch.ForgottenTopics[i].Partitions)
	}
	return count
}

// forget empties a list that a connection reuses, and drops it if it is long.
func forget[T any](list *[]T) {
	if clear(*list); cap(*list) > maxUncountedEntries {
		*list = nil
	}
}

// countEntries counts the elements of a struct's lists, and its tags, at any depth. Those beside a very long name
// count several times, since each may repeat it in a key or an error message.
func countEntries(v reflect.Value) int {
	count, longestName := 0, 0
	for i := range v.NumField() {
		switch field := v.Field(i); field.Kind() {
		case reflect.String:
			longestName = max(longestName, field.Len())
		case reflect.Struct:
			count += countEntries(field)
		case reflect.Map:
			count += field.Len()
		case reflect.Slice:
			element := field.Type().Elem().Kind()
			if element != reflect.Uint8 {
				count += field.Len()
			}
			for j := 0; element == reflect.Struct && j < field.Len(); j++ {
				count += countEntries(field.Index(j))
			}
		default:
		}
	}
	return count * (1 + longestName/nameBytesPerEntry)
}

// countProduceEntries counts the topics, partitions and tags that decoding body would allocate, and
// very long names as several.
func countProduceEntries(req kmsg.Request, body []byte) (count int) {
	r, flexible := kbin.Reader{Src: body}, req.IsFlexible()
	counted := func(length int) int {
		count += max(length, 0)
		return length
	}
	length := func(fixedBytes int) int {
		switch {
		case flexible:
			return int(r.Uvarint()) - 1
		case fixedBytes == 2:
			return int(r.Int16())
		default:
			return int(r.Int32())
		}
	}
	skipTags := func() {
		if !flexible {
			return
		}
		for tags := counted(int(r.Uvarint())); tags > 0 && r.Ok(); tags-- {
			r.Uvarint()
			r.Span(int(r.Uvarint()))
		}
	}
	skipName := func() { count += len(r.Span(max(length(2), 0))) / nameBytesPerEntry }
	skipName() // the transactional ID
	r.Span(6)  // acks and timeout
	for topics := counted(length(4)); topics > 0 && r.Ok(); topics-- {
		if req.GetVersion() >= firstProduceByID {
			r.Uuid()
		} else {
			skipName()
		}
		for partitions := counted(length(4)); partitions > 0 && r.Ok(); partitions-- {
			r.Int32()
			r.Span(max(length(4), 0))
			skipTags()
		}
		skipTags()
	}
	skipTags()
	return count
}

// swelling is how much more memory a validated write holds than its records took on the wire.
func (w *partitionWrite) swelling(records []byte) int {
	if w.err != nil {
		if faults, ok := errors.AsType[*protocol.RecordErrors](w.err); ok {
			return recordErrorBytes * len(faults.Records)
		}
	}
	return max(len(w.batch)-len(records), 0)
}

// holdSwelling charges for memory that a write has come to hold, and returns it.
func (c *conn) holdSwelling(bytes int) int {
	if bytes > 0 {
		c.decoded.Set(c.node.budget.decoded, c.decoded.Bytes()+int64(bytes))
	}
	return bytes
}

// maySwell reports whether a request that has grown by so much may go on to its next batch.
func (c *conn) maySwell(grown int) bool {
	return grown <= c.node.static.SocketRequestMaxBytes && !c.node.budget.decoded.Pressed()
}
