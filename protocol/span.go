package protocol

import "io"

// Span is a run of stored batches on its way to a client: Bytes if File is nil, otherwise Length
// bytes of File from Offset.
type Span struct {
	Bytes  []byte
	File   FileReader
	Offset int64
	Length int
	// Pin, unless nil, keeps the memory or file valid. Whoever consumes the span releases it.
	Pin Releaser
}

// FileReader is a file that spans point into.
type FileReader interface {
	io.ReaderAt
	// Descriptor returns the descriptor for sendfile, if the file has one.
	Descriptor() (fd int, ok bool)
}

// Releaser gives back something borrowed.
type Releaser interface{ Release() }

// Len returns the number of bytes in the span.
func (s *Span) Len() int {
	if s.File == nil {
		return len(s.Bytes)
	}
	return s.Length
}

// Release releases the span's pin, if it has one.
func (s *Span) Release() {
	if s.Pin != nil {
		s.Pin.Release()
	}
}

// SpansLen returns the number of bytes in all the spans.
func SpansLen(spans []Span) int {
	total := 0
	for i := range spans {
		total += spans[i].Len()
	}
	return total
}

// ReleaseSpans releases the pins of spans that will not be sent.
func ReleaseSpans(spans []Span) {
	for i := range spans {
		spans[i].Release()
	}
}
