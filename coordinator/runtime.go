package coordinator

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
)

const (
	defaultCommitTimeout = 5 * time.Second
	never                = time.Duration(math.MaxInt64)
)

// Options configures a Runtime.
type Options[M Machine] struct {
	Logger *zap.Logger
	Now    func() time.Time
	// Partitions returns the partition count of the internal topic, or 0 while it does not exist.
	Partitions func() int
	// NewMachine returns an empty machine. Loads run outside any lock, several at a time.
	NewMachine func(*Host) M
	// CommitTimeout is how long a reply waits for the high watermark. Zero means five seconds.
	CommitTimeout time.Duration
	// AfterReplies, if set, runs after each run of replies, so that they can leave the node together.
	AfterReplies func()
}

// Runtime runs one Machine for each partition of an internal topic that this node leads. It is safe for
// concurrent use.
type Runtime[M Machine] struct {
	options Options[M]
	began   time.Time

	nextTick  atomic.Int64 // time after began at which Tick is due
	tickMoved chan struct{}
	loadDue   chan struct{}

	// Every request reads shards, so it is replaced and never changed.
	shards atomic.Pointer[map[int32]*shard[M]]
	mu     sync.Mutex // guards closed and the replacing of shards; never held together with a shard's lock
	closed bool
}

// New returns a runtime that leads nothing.
func New[M Machine](options Options[M]) *Runtime[M] {
	options.CommitTimeout = cmp.Or(options.CommitTimeout, defaultCommitTimeout)
	r := &Runtime[M]{
		options:   options,
		began:     options.Now(),
		tickMoved: make(chan struct{}, 1),
		loadDue:   make(chan struct{}, 1),
	}
	r.shards.Store(&map[int32]*shard[M]{})
	r.nextTick.Store(int64(never))
	return r
}

// Lead starts a shard for a new leader epoch, in place of any earlier one. Load fills it.
func (r *Runtime[M]) Lead(index, epoch int32, log Log) {
	next := &shard[M]{runtime: r, index: index, epoch: epoch, log: log, logger: r.options.Logger.With(zap.Int32("partition", index))}
	next.host = next.newHost()
	r.replace(index, next)
	async.Wake(r.loadDue)
}

// Resign discards a shard. Whatever waits on it fails with NOT_COORDINATOR.
func (r *Runtime[M]) Resign(index int32) { r.replace(index, nil) }

func (r *Runtime[M]) replace(index int32, next *shard[M]) {
	r.mu.Lock()
	shards := maps.Clone(*r.shards.Load())
	previous := shards[index]
	if shards[index] = next; next == nil || r.closed {
		delete(shards, index)
	}
	r.shards.Store(&shards)
	r.mu.Unlock()
	if previous != nil {
		previous.resign()
	}
}

// Close resigns every shard, for good.
func (r *Runtime[M]) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	for _, index := range r.Led() {
		r.Resign(index)
	}
}

// HighWatermarkMoved releases the replies that a partition's high watermark has passed. It never waits for
// a busy shard, since its caller has other partitions' writes to acknowledge.
func (r *Runtime[M]) HighWatermarkMoved(index int32) {
	if s := r.shard(index); s != nil {
		s.moved.Store(true)
		s.followWatermark()
	}
}

// IndexFor returns the shard that holds key, or -1 while the internal topic does not exist.
func (r *Runtime[M]) IndexFor(key string) int32 {
	if partitions := r.options.Partitions(); partitions > 0 {
		return PartitionFor(key, partitions)
	}
	return -1
}

// Led returns the shards on this node, in order.
func (r *Runtime[M]) Led() []int32 { return slices.Sorted(maps.Keys(*r.shards.Load())) }

// Submit runs op on a shard's machine: at once, or shortly if the shard is loading. It then calls done,
// exactly once and as Host.Reply would, with op's result or with the reason the client must retry. op never
// runs after done. A read is an operation that appends nothing.
func (r *Runtime[M]) Submit(index int32, op func(M) error, done func(error)) {
	if s := r.shard(index); s != nil {
		s.submit(op, done)
	} else {
		r.Refuse(done, kerr.NotCoordinator)
	}
}

// Refuse delivers an error at once, in the way that Submit would.
func (r *Runtime[M]) Refuse(done func(error), err error) { r.deliver([]readyReply{{done, err}}) }

func (r *Runtime[M]) deliver(replies []readyReply) {
	for _, reply := range replies {
		reply.done(reply.err)
	}
	if len(replies) > 0 && r.options.AfterReplies != nil {
		r.options.AfterReplies()
	}
}

// Load reads the log of every shard that needs it. Concurrent calls share the work.
func (r *Runtime[M]) Load() { r.eachShard((*shard[M]).load) }

// Tick fires the timers that are due and fails whatever has waited too long.
func (r *Runtime[M]) Tick() {
	r.nextTick.Store(int64(never))
	r.eachShard((*shard[M]).tick)
}

// NextTick returns when Tick may next have work, if ever.
func (r *Runtime[M]) NextTick() (time.Time, bool) {
	next := time.Duration(r.nextTick.Load())
	return r.began.Add(next), next != never
}

// tickBy takes a time after began.
func (r *Runtime[M]) tickBy(wanted int64) {
	for current := r.nextTick.Load(); wanted < current; current = r.nextTick.Load() {
		if r.nextTick.CompareAndSwap(current, wanted) {
			async.Wake(r.tickMoved)
		}
	}
}

func (r *Runtime[M]) shard(index int32) *shard[M] { return (*r.shards.Load())[index] }

func (r *Runtime[M]) eachShard(visit func(*shard[M])) {
	for _, index := range r.Led() {
		if s := r.shard(index); s != nil {
			visit(s)
		}
	}
}
