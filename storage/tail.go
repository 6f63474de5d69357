package storage

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/storage/vfs"
)

// tail is the latest part of a journal, in memory and addressed by journal position. A batch is
// copied here once. The journal write, the segment write and consumers at the end of the log all
// read that copy.
//
// extend and releaseBefore run under the journal's lock. Readers need none: a position is released
// only after the journal has written it and every log has dropped its references to it.
type tail struct {
	chunkBytes int64
	held       atomic.Pointer[chunkRun]
	lastTaken  time.Time
	lentBytes  atomic.Int64 // in chunks that only spans still keep

	mu    sync.Mutex
	spare []*chunk
}

// chunkRun is immutable.
type chunkRun struct {
	first  int64 // the position of chunks[0], in chunks
	chunks []*chunk
}

// chunk is memory outside Go's heap, so the cache does not count twice towards the collector's goal.
type chunk struct {
	bytes        []byte
	pins         atomic.Int32 // the tail's own, and one for each span
	tail         *tail
	huge, mapped bool
}

func newTail(chunkBytes int64) *tail {
	t := &tail{chunkBytes: chunkBytes}
	t.held.Store(&chunkRun{})
	return t
}

// piece returns as much of [from, to) as lies in one chunk.
func (t *tail) piece(from, to int64) (*chunk, []byte) {
	run := t.held.Load()
	index := from / t.chunkBytes
	c, at := run.chunks[index-run.first], from-index*t.chunkBytes
	return c, c.bytes[at:min(t.chunkBytes, at+to-from)]
}

// lastChunkStart returns roughly how far the journal has come, without its lock.
func (t *tail) lastChunkStart() int64 {
	run := t.held.Load()
	return (run.first + int64(len(run.chunks)) - 1) * t.chunkBytes
}

// overwrite copies data to a part of the tail that extend has made.
func (t *tail) overwrite(data []byte, position int64) {
	for done := 0; done < len(data); {
		_, piece := t.piece(position+int64(done), position+int64(len(data)))
		done += copy(piece, data[done:])
	}
}

// extend returns the memory from position to the end of its chunk. Positions come in order.
func (t *tail) extend(position int64) []byte {
	run := t.held.Load()
	if index := position / t.chunkBytes; len(run.chunks) == 0 {
		t.held.Store(&chunkRun{index, []*chunk{t.takeChunk()}})
	} else if index == run.first+int64(len(run.chunks)) {
		t.held.Store(&chunkRun{run.first, append(slices.Clip(run.chunks), t.takeChunk())})
	}
	_, room := t.piece(position, position+t.chunkBytes)
	return room
}

func (t *tail) write(data []byte, position int64) {
	for len(data) > 0 {
		n := copy(t.extend(position), data)
		data, position = data[n:], position+int64(n)
	}
}

// releaseBefore gives up the chunks that lie wholly before position.
func (t *tail) releaseBefore(position int64) {
	run := t.held.Load()
	n := min(position/t.chunkBytes-run.first, int64(len(run.chunks)))
	if n <= 0 {
		return
	}
	t.held.Store(&chunkRun{run.first + n, slices.Clone(run.chunks[n:])})
	t.lentBytes.Add(n * t.chunkBytes)
	for _, c := range run.chunks[:n] {
		c.Release()
	}
}

// takeChunk uses huge pages only under heavy traffic. They make direct writes cheaper, but the first
// touch of one can stall an append for milliseconds, where small pages spread that cost thin.
func (t *tail) takeChunk() (c *chunk) {
	const hugeIfFilledWithin = 50 * time.Millisecond
	now := time.Now() // Nothing but speed depends on it.
	huge := now.Sub(t.lastTaken) < hugeIfFilledWithin
	t.lastTaken = now
	t.mu.Lock()
	if last := len(t.spare) - 1; last >= 0 {
		c, t.spare[last], t.spare = t.spare[last], nil, t.spare[:last]
	}
	t.mu.Unlock()
	if c == nil {
		c = newChunk(t.chunkBytes)
	}
	if huge && c.mapped && !c.huge {
		c.free()
		c.useHugePages()
	}
	c.tail = t
	c.pins.Store(1)
	return c
}

func newChunk(size int64) *chunk {
	const worthMapping = 64 << 10
	if size < worthMapping {
		return &chunk{bytes: vfs.Aligned(int(size))}
	}
	bytes, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic(fmt.Sprintf("storage: out of memory for the tail cache: %v", err))
	}
	c := &chunk{bytes: bytes, mapped: true}
	// Unmapping is left to the collector, so no holder of a chunk can fault.
	runtime.AddCleanup(c, func(bytes []byte) { _ = unix.Munmap(bytes) }, bytes) // fails only for a range that is not mapped
	return c
}

func (c *chunk) useHugePages() {
	c.huge = true
	adviseHugePages(c.bytes)
}

// free gives the chunk's pages back to the system. If that fails, unmapping does it later.
func (c *chunk) free() {
	if c.mapped {
		_ = unix.Madvise(c.bytes, unix.MADV_DONTNEED)
	}
	runtime.KeepAlive(c)
}

// Release implements protocol.Releaser.
func (c *chunk) Release() {
	switch pins := c.pins.Add(-1); {
	case pins < 0:
		panic("storage: a span was released twice")
	case pins == 0:
		c.tail.lentBytes.Add(-c.tail.chunkBytes)
		c.tail.mu.Lock()
		defer c.tail.mu.Unlock()
		c.tail.spare = append(c.tail.spare, c)
	}
}

// shrink gives the memory of the spare chunks back to the system.
func (t *tail) shrink() {
	t.mu.Lock()
	spare := t.spare
	t.spare = nil
	t.mu.Unlock()
	for _, c := range spare {
		c.free()
	}
}
