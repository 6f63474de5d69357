package protocol

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// headerReadAhead lets one read of a file cover the headers of many small batches.
const headerReadAhead = 4 << 10

// EachHeader calls each with the header of every batch in spans. A batch may straddle spans.
func EachHeader(spans []Span, each func(header Batch)) error {
	buffer := GetBuffer(BatchHeaderSize + headerReadAhead)
	defer buffer.Release()
	header, ahead, skip := buffer.B[:0:BatchHeaderSize], buffer.B[BatchHeaderSize:], 0
	for i := range spans {
		span := &spans[i]
		held, heldAt := span.Bytes, 0
		for skip < span.Len() {
			if skip >= heldAt+len(held) {
				held, heldAt = ahead[:min(len(ahead), span.Length-skip)], skip
				if _, err := span.File.ReadAt(held, span.Offset+int64(skip)); err != nil {
					return Errorf(kerr.KafkaStorageError, "reading a batch's header: %v", err)
				}
			}
			n := copy(header[len(header):BatchHeaderSize], held[skip-heldAt:])
			if header, skip = header[:len(header)+n], skip+n; len(header) < BatchHeaderSize {
				continue
			}
			if err := Batch(header).CheckHeader(); err != nil {
				return fmt.Errorf("%w: %w", kerr.CorruptMessage, err)
			}
			each(header)
			header, skip = header[:0], skip+Batch(header).Size()-BatchHeaderSize
		}
		skip -= span.Len()
	}
	if skip > 0 || len(header) > 0 {
		return fmt.Errorf("%w: %w", kerr.CorruptMessage, ErrShortBatch)
	}
	return nil
}

// CutSpans keeps length bytes after the first skip, in place, and releases the spans that fall outside.
func CutSpans(spans []Span, skip, length int) []Span {
	kept := spans[:0]
	for _, span := range spans {
		from := min(skip, span.Len())
		size := min(length, span.Len()-from)
		skip, length = skip-from, length-size
		switch {
		case size == 0:
			span.Release()
			continue
		case span.File == nil:
			span.Bytes = span.Bytes[from : from+size]
		default:
			span.Offset, span.Length = span.Offset+int64(from), size
		}
		kept = append(kept, span)
	}
	return kept
}
