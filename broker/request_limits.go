package broker

import (
	"errors"
	"fmt"
	"reflect"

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
	// maxUncountedRequest is too small to do harm.
	maxUncountedRequest = 16 << 10
	// nameBytesPerEntry is longer than any topic's name.
	nameBytesPerEntry = 256
	recordErrorBytes  = 128
)

var (
	errTooManyEntries = fmt.Errorf("it lists more than %d topics, partitions or other entries", maxRequestEntries)
	errSwollen        = protocol.Errorf(kerr.RequestTimedOut,
		"the batch was not written: those before it grew by more than socket.request.max.bytes when decompressed")
)

// decodeWithinLimits reads a request whose version is set.
func decodeWithinLimits(req kmsg.Request, body []byte) error {
	_, produce := req.(*kmsg.ProduceRequest)
	switch {
	case len(body) <= maxUncountedRequest:
		return req.ReadFrom(body)
	case produce && countProduceEntries(req, body) > maxRequestEntries:
		return errTooManyEntries
	case produce:
		return req.ReadFrom(body)
	case len(body) > maxRecordlessRequest:
		return fmt.Errorf("it takes %d bytes, and only Produce may take more than %d", len(body), maxRecordlessRequest)
	}
	err := req.ReadFrom(body)
	if err == nil && countEntries(reflect.ValueOf(req).Elem()) > maxRequestEntries {
		return errTooManyEntries
	}
	return err
}

// countEntries counts the elements of a struct's lists, at any depth. Those beside a very long name
// count several times, since each may repeat it in a key or an error message.
func countEntries(v reflect.Value) int {
	count, longestName := 0, 0
	for i := range v.NumField() {
		field := v.Field(i)
		if field.Kind() == reflect.String {
			longestName = max(longestName, field.Len())
		}
		if field.Kind() != reflect.Slice {
			continue
		}
		element := field.Type().Elem().Kind()
		if element != reflect.Uint8 {
			count += field.Len()
		}
		for j := 0; element == reflect.Struct && j < field.Len(); j++ {
			count += countEntries(field.Index(j))
		}
	}
	return count * (1 + longestName/nameBytesPerEntry)
}

// countProduceEntries counts the topics, partitions and tags that decoding body would allocate.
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
	r.Span(max(length(2), 0) + 6) // the transactional ID, acks and timeout
	for topics := counted(length(4)); topics > 0 && r.Ok(); topics-- {
		if req.GetVersion() >= firstProduceByID {
			r.Uuid()
		} else {
			r.Span(max(length(2), 0))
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
