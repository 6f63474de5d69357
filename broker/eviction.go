package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/memory"
)

// A connection that holds memory which others want must move minPaceBytes, and a sixteenth of what it
// holds, in every paceInterval. While its request is being served it has servingInterval.
const (
	minPaceBytes    = 64 << 10
	paceInterval    = 2 * time.Second
	servingInterval = 30 * time.Second
	paceCheck       = 250 * time.Millisecond
)

// holdings is what a connection has of the budget, besides its frame and its queued replies.
type holdings struct {
	decoded, reply memory.Holding
	writing        atomic.Bool
	end            context.CancelCauseFunc
}

// evicted is the end of a connection that kept memory from others.
type evicted struct{ error }

// enterBudget lets the connection be evicted. The function that it returns ends that, and reports an eviction.
func (c *conn) enterBudget() (leave func(*error)) {
	holders := &c.node.budget.holders
	c.ctx, c.end = context.WithCancelCause(c.ctx)
	holders.add(c)
	return func(err *error) {
		holders.remove(c)
		c.decoded.Release()
		c.reply.Release()
		c.end(nil)
		if cause, was := errors.AsType[evicted](context.Cause(c.ctx)); was || c.replies.dropped {
			*err = cmp.Or(cause.error, errNoReplyMemory)
			holders.evicted.Add(1)
			_ = c.socket.SetLinger(0) // The kernel drops what is unsent. It fails only if the socket has closed already.
		}
	}
}

// evict wakes the connection's goroutine wherever it waits.
func (c *conn) evict(cause error) {
	c.end(evicted{cause})
	c.replies.abort()
}

// progress is a connection as the watcher sees it at one moment.
type progress struct {
	at            time.Time
	wanted, moved int64 // the bytes that it keeps from others, and that it has ever sent or received
	onClient      bool  // the node waits for the client to send or read
}

// judge compares u with the start of its interval, and returns the start to compare with next.
func (u progress) judge(start progress) (next progress, verdict error) {
	needed, interval := max(minPaceBytes, u.wanted/16), servingInterval
	if u.onClient {
		interval = paceInterval
	}
	switch {
	case start.wanted == 0, start.onClient != u.onClient, u.moved-start.moved >= needed:
		return u, nil
	case u.at.Sub(start.at) < interval:
		return start, nil
	}
	return progress{}, fmt.Errorf("it sent or read less than %d bytes in %v, while others waited for the %d bytes of memory that it held; see memory.max.bytes",
		needed, interval, u.wanted)
}

// holders are the open connections, any of which may hold memory.
type holders struct {
	mu      sync.Mutex
	conns   map[*conn]struct{}
	evicted atomic.Int64
}

func (h *holders) add(c *conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conns == nil {
		h.conns = map[*conn]struct{}{}
	}
	h.conns[c] = struct{}{}
}

func (h *holders) remove(c *conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, c)
}

func (h *holders) list() []*conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.conns))
}

// watch evicts the connections that keep memory from others. It looks at none until a pool is pressed,
// and asks the kernel for their progress, so that reads and writes need not record it.
func (b *budget) watch(ctx context.Context) {
	ticker := time.NewTicker(paceCheck)
	defer ticker.Stop()
	var starts map[*conn]progress
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !b.pressed() {
			starts = nil
			continue
		}
		next := map[*conn]progress{}
		for _, c := range b.holders.list() {
			u, holds := c.progress()
			if !holds {
				continue
			}
			var verdict error
			if next[c], verdict = u.judge(starts[c]); verdict != nil {
				c.evict(verdict)
			}
		}
		starts = next
	}
}

func (c *conn) progress() (u progress, holds bool) {
	u.wanted = c.frames.reserved.Wanted() + c.decoded.Wanted() + c.reply.Wanted() + c.replies.unread.Wanted()
	if u.wanted == 0 {
		return u, false
	}
	u.at, u.onClient = time.Now(), c.frames.receiving.Load() || c.writing.Load() || c.replies.unread.Bytes() > 0
	var err error
	closed := c.replies.raw.Control(func(fd uintptr) { u.moved, err = bytesMoved(int(fd)) })
	return u, closed == nil && err == nil
}
