package protocol

import "math/bits"

// Pooled buffers come in four sizes for each doubling, so at most a fifth of one is unused.
const (
	minBufferShift  = 9
	maxBufferShift  = 26
	stepsPerDoubled = 4
)

var bufferPools [(maxBufferShift-minBufferShift)*stepsPerDoubled + 1]pool[Buffer]

// Buffer is pooled memory.
type Buffer struct {
	// B holds whatever its last user left. It may be resliced freely.
	B     []byte
	whole []byte
	home  *pool[Buffer] // nil if too large to keep
}

// GetBuffer returns a buffer of length n.
func GetBuffer(n int) *Buffer {
	class, size := bufferClass(n)
	if class >= len(bufferPools) {
		return &Buffer{B: make([]byte, n)}
	}
	b := bufferPools[class].get()
	if b.whole == nil {
		b.whole, b.home = make([]byte, size), &bufferPools[class]
	}
	b.B = b.whole[:n]
	return b
}

// Release gives the buffer back. Nothing may use its bytes afterwards.
func (b *Buffer) Release() {
	if b.B == nil {
		panic("protocol: a buffer was released twice")
	}
	b.B = nil
	if b.home != nil {
		b.home.put(b)
	}
}

// bufferClass returns the smallest class that holds n bytes, and its size.
func bufferClass(n int) (class, size int) {
	if n <= 1<<minBufferShift {
		return 0, 1 << minBufferShift
	}
	shift := bits.Len(uint(n-1)) - 1 // 1<<shift < n <= 2<<shift
	step := 1 << shift / stepsPerDoubled
	steps := (n - 1<<shift + step - 1) / step
	return (shift-minBufferShift)*stepsPerDoubled + steps, 1<<shift + steps*step
}

// maxKeptScratch stops one huge batch or reply from leaving its memory in a pool.
const maxKeptScratch = 8 << 20

// scratch is pooled memory for output whose size is not known beforehand.
type scratch struct{ bytes []byte }

var scratches pool[scratch]

func getScratch() *scratch { return scratches.get() }

func (s *scratch) release() {
	s.bytes = emptied(s.bytes)
	scratches.put(s)
}

// emptied returns b with no length, or nil if it is too large to keep.
func emptied(b []byte) []byte {
	if cap(b) > maxKeptScratch {
		return nil
	}
	return b[:0]
}
