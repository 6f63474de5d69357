package storage

import (
	"slices"
	"sync"
	"time"
)

const (
	// abandonedAfter is how long an extent with unread batches is kept for its reader, if others want the memory.
	abandonedAfter = 5 * time.Second
	maxRemembered  = 16 << 10
)

// readCache holds the extents of all of a store's logs. They are few, so it searches them in turn.
// Its lock is taken last.
type readCache struct {
	chunkBytes int64
	loads      sync.WaitGroup // those in the background

	mu      sync.Mutex
	extents []*extent
	room    int64 // for more of their memory
	// loaded and loadedEarlier say how far loads went, for about as much data as the page cache could hold.
	loaded, loadedEarlier map[filePart]int64
	remembered            int // the most in each
}

// filePart is a chunk's length of a segment's file.
type filePart struct {
	segment *segment
	index   int64
}

func (c *readCache) init(limits Limits, memoryBytes int64) {
	c.room, c.chunkBytes = limits.ReadBytes, limits.ChunkBytes
	c.remembered, c.loaded = int(min(memoryBytes/4/limits.ChunkBytes, maxRemembered)), map[filePart]int64{}
}

// find returns the extent that a read from offset begins in, to be released, or nil.
func (c *readCache) find(v *segmentView, offset int64, now time.Time) *extent {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.use(v, offset, now)
}

func (c *readCache) use(v *segmentView, offset int64, now time.Time) *extent {
	for _, e := range c.extents {
		if e.segment == v.origin && e.rewrites == v.rewrites && e.from <= offset && offset < e.upto {
			e.users, e.used = e.users+1, now
			return e
		}
	}
	return nil
}

// claim is find, but makes a new extent if there is memory for one. The caller must then load it.
func (c *readCache) claim(v *segmentView, p loadPlan, now time.Time) (e *extent, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.use(v, p.offset, now); e != nil {
		return e, false
	}
	part, size := filePart{v.origin, p.position / c.chunkBytes}, p.size
	again := p.streamed && p.position < max(c.loaded[part], c.loadedEarlier[part])
	e = c.leastWanted(now, func(e *extent) bool { return e.size() == size })
	// Keeping batches that have been read is worth more memory only once it would have saved a load.
	if (e == nil || again) && c.makeRoom(size, now) {
		e = &extent{memory: newChunk(size)}
		c.extents, c.room = append(c.extents, e), c.room-size
	} else if e == nil {
		return nil, false
	}
	*e = extent{
		cache: c, memory: e.memory, batches: e.batches[:0], ready: make(chan struct{}),
		segment: v.origin, rewrites: v.rewrites, position: p.position, streamed: p.streamed, again: again,
		from: p.offset, upto: p.offset + 1, users: 1, used: now, spent: !p.streamed,
	}
	return e, true
}

func (c *readCache) leastWanted(now time.Time, among func(*extent) bool) (least *extent) {
	for _, e := range c.extents {
		if e.users == 0 && (e.spent || now.Sub(e.used) >= abandonedAfter) && among(e) && (least == nil || e.used.Before(least.used)) {
			least = e
		}
	}
	return least
}

// makeRoom gives up unwanted extents of other sizes until there is room for one of this size.
func (c *readCache) makeRoom(size int64, now time.Time) bool {
	for c.room < size {
		unwanted := c.leastWanted(now, func(e *extent) bool { return e.size() != size })
		if unwanted == nil {
			return false
		}
		c.drop(func(e *extent) bool { return e == unwanted })
	}
	return true
}

func (c *readCache) drop(unwanted func(*extent) bool) {
	c.extents = slices.DeleteFunc(c.extents, func(e *extent) bool {
		if !unwanted(e) {
			return false
		}
		c.room += e.size()
		e.memory.free()
		return true
	})
}

// publish ends an extent's loading.
func (c *readCache) publish(e *extent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.ready)
	if len(e.batches) == 0 {
		e.upto, e.spent = e.from, true
		return
	}
	last := e.batches[len(e.batches)-1]
	if e.upto = last.next; !e.streamed {
		return
	}
	if len(c.loaded) >= c.remembered {
		c.loadedEarlier, c.loaded = c.loaded, map[filePart]int64{}
	}
	for _, position := range [...]int64{e.position, last.end} {
		part := filePart{e.segment, position / c.chunkBytes}
		c.loaded[part] = max(c.loaded[part], last.end)
	}
}

// markSpent notes that a reader has no more use for e.
func (c *readCache) markSpent(e *extent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.spent = true
}

// sweep gives back the memory of the extents that nobody has used since the given time.
func (c *readCache) sweep(since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(func(e *extent) bool { return e.users == 0 && !e.used.After(since) })
}

// Release implements protocol.Releaser.
func (e *extent) Release() {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	if e.users--; e.users < 0 {
		panic("storage: a span was released twice")
	}
}
