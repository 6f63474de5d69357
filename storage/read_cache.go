package storage

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// abandonedAfter is how long an extent with unread batches is kept for its reader, if others want the memory.
	abandonedAfter = 5 * time.Second
	maxRemembered  = 16 << 10
	// fastReadPerMiB is the speed from which reading a disk again costs less than filling the page cache.
	fastReadPerMiB = time.Millisecond
)

// readCache holds the extents of all of a store's logs. They are few, so it searches them in turn.
// Its lock is taken last.
type readCache struct {
	limitBytes, chunkBytes int64
	loads                  sync.WaitGroup // those in the background

	mu      sync.Mutex
	extents []*extent
	room    int64 // for more of their memory
	// loaded and loadedEarlier say what streamedBytes was when a load passed a milestone, for about as
	// much data as the page cache could hold.
	loaded, loadedEarlier map[milestone]int64
	remembered            int   // the most in each
	streamedBytes         int64 // by all loads so far
	speeds                map[*dir]*readSpeed
}

// readSpeed holds the times of a disk's latest direct reads. It goes by the best, since a busy processor
// makes any one look slow.
type readSpeed struct {
	perMiB  [16]time.Duration
	samples int
}

// milestone is a position in a segment's file that is a multiple of the chunk size.
type milestone struct {
	segment  *segment
	position int64
}

func (c *readCache) init(limits Limits, memoryBytes int64) {
	c.limitBytes, c.room, c.chunkBytes, c.speeds = limits.ReadBytes, limits.ReadBytes, limits.ChunkBytes, map[*dir]*readSpeed{}
	c.remembered, c.loaded = int(min(memoryBytes/4/limits.ChunkBytes, maxRemembered)), map[milestone]int64{}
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
	next, size := milestone{v.origin, roundUp(p.position, c.chunkBytes)}, p.size
	passedAt := cmp.Or(c.loaded[next], c.loadedEarlier[next])
	again := p.streamed && passedAt > 0
	e = c.leastWanted(now, func(e *extent) bool { return e.size() == size })
	// Keeping batches that have been read is worth more memory only once it would have saved a load.
	if (e == nil || again && c.streamedBytes-passedAt < c.limitBytes/2) && c.makeRoom(size, now) {
		e = &extent{memory: newChunk(size)}
		c.extents, c.room = append(c.extents, e), c.room-size
	} else if e == nil {
		return nil, false
	}
	*e = extent{
		cache: c, memory: e.memory, batches: e.batches[:0], ready: make(chan struct{}),
		segment: v.origin, rewrites: v.rewrites, position: p.position, streamed: p.streamed, cacheable: again && c.isSlow(v.log.home()),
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
		c.loadedEarlier, c.loaded = c.loaded, map[milestone]int64{}
	}
	c.streamedBytes += last.end - e.position
	for at := roundUp(e.position, c.chunkBytes); at < last.end; at += c.chunkBytes {
		c.loaded[milestone{e.segment, at}] = c.streamedBytes
	}
}

func (c *readCache) observe(d *dir, bytes int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.speeds[d] == nil {
		c.speeds[d] = new(readSpeed)
	}
	s := c.speeds[d]
	s.perMiB[s.samples%len(s.perMiB)], s.samples = took<<20/time.Duration(bytes), s.samples+1
}

func (c *readCache) isSlow(d *dir) bool {
	s := c.speeds[d]
	return s != nil && slices.Min(s.perMiB[:]) > fastReadPerMiB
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
