package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/memory"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

const (
	// maxUncountedReply is too small to do harm.
	maxUncountedReply = 16 << 10
	// maxKernelUnsent is the most that Linux lets a socket hold by default.
	maxKernelUnsent = 4 << 20
)

var errNoReplyMemory = errors.New("there is no memory for its reply, since too many replies are unread; raise memory.max.bytes")

// budget is the memory that connections share. A request draws on the pools in the order of the
// fields, and never waits for an earlier one while it holds a later one, so they cannot deadlock.
type budget struct {
	config.MemoryShares
	// readAhead lets a connection read several requests at once. Nobody waits for it.
	readAhead *memory.Pool
	// Very large frames have a pool of their own, so that they cannot hold up the usual ones.
	frames, largeFrames *memory.Pool
	decoded, replies    *memory.Pool
	// handshakes is for large TLS handshakes, which hold nothing else.
	handshakes *memory.Pool

	holders holders
}

func newBudget(cfg *config.Broker) *budget {
	shares, queued := cfg.MemoryShares(), cfg.QueuedMaxRequestBytes
	protocol.LimitCodecs(shares.Codecs)
	return &budget{
		MemoryShares: shares,
		readAhead:    memory.NewPool(queued / 16), frames: memory.NewPool(queued / 8), largeFrames: memory.NewPool(queued - queued/16 - queued/8),
		decoded: memory.NewPool(shares.Decoded), replies: memory.NewPool(shares.Replies), handshakes: memory.NewPool(shares.Decoded / 4),
	}
}

func (b *budget) pressed() bool {
	return b.frames.Pressed() || b.largeFrames.Pressed() || b.decoded.Pressed() || b.replies.Pressed() || b.handshakes.Pressed()
}

// maxFetchBytes keeps one reply from taking all the memory for replies, should it have to be copied.
// When that memory is short, smaller replies let more consumers through.
func (b *budget) maxFetchBytes() int64 {
	if b.replies.Pressed() {
		return b.Replies / 64
	}
	return b.Replies / 8
}

// holdReply charges for a reply that may have to wait for its client. It exists already, so waiting
// would save nothing: far past the limit, the only way to free it is to drop the connection.
func (b *budget) holdReply(h *memory.Holding, out *protocol.Output, besides int64) (affordable bool) {
	affordable = b.replies.Used() <= 2*b.Replies
	h.Set(b.replies, besides+int64(out.Memory())+min(int64(out.Len()), b.Unsent, maxKernelUnsent))
	return affordable
}

// write sends the drained reply queue's output, and answers for its memory meanwhile.
func (c *conn) write() error {
	out := &c.replies.out
	defer c.reply.Release()
	if out.Len() <= maxUncountedReply {
		c.reply.Release()
	} else if !c.node.budget.holdReply(&c.reply, out, 0) && !waitsForReplyRoom(kmsg.Key(c.header.Key)) {
		c.evict(errNoReplyMemory)
	}
	if c.reply.Bytes() > 0 || c.decoded.Bytes() > 0 || c.frames.reserved.Bytes() > 0 {
		c.writing.Store(true)
		defer c.writing.Store(false)
	}
	return out.Write(c.socket)
}

func waitsForReplyRoom(key kmsg.Key) bool { return key == kmsg.Fetch || key == kmsg.ShareFetch }

// awaitReplyRoom takes room for the largest reply that a consumer may get. It returns false if the context ends first.
func (c *conn) awaitReplyRoom(maxBytes int32) bool {
	if replies, bytes := c.node.budget.replies, int64(max(maxBytes, 1)); !c.reply.TryTake(replies, bytes) {
		if c.reply.Take(c.ctx, replies, bytes, c.frames.ticket(c.arrived)) != nil {
			return false
		}
		c.now = time.Now()
	}
	return true
}

// pollFetch lets followers go on when memory is short, since writes wait for them.
func (c *conn) pollFetch(fetch *replication.Fetch, maxBytes int32, follower bool) (ready bool) {
	if !follower && !c.awaitReplyRoom(maxBytes) {
		return false
	}
	if ready = fetch.Poll(c.now); !ready {
		c.reply.Release()
	}
	return ready
}

func (n *Node) collectMemory(_ context.Context, s *metrics.Scrape) {
	b := n.budget
	s.Gauge("weir_memory_budget_bytes", "The memory that the node sizes itself for.", float64(n.static.MemoryMaxBytes))
	for _, p := range []struct {
		name string
		*memory.Pool
	}{{"read_ahead", b.readAhead}, {"frames", b.frames}, {"large_frames", b.largeFrames}, {"decoded", b.decoded}, {"replies", b.replies}} {
		s.Gauge("weir_memory_pool_used_ratio", "The part of a memory pool that connections hold.", float64(p.Used())/float64(max(p.Size(), 1)), "pool", p.name)
	}
	s.Counter("weir_connections_evicted_total", "Connections closed because they kept memory from others.", float64(b.holders.evicted.Load()))
	s.Gauge("weir_remembered_producers", "Producer IDs with state here, each counted once for every partition.", float64(n.store.ProducerCount()))
}
