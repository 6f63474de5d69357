// Package group coordinates classic groups, consumer groups (KIP-848) and their committed offsets. Its
// state lives in __consumer_offsets, in Kafka's record formats.
//
// No method of Coordinator blocks. Each calls done exactly once, possibly before it returns, and done must
// not block either. A method keeps none of its request's byte slices.
package group

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// Options configures a Coordinator.
type Options struct {
	Logger *zap.Logger
	Now    func() time.Time
	Config func() *config.Broker
	// NewID returns random bytes for a member ID. Shards call it concurrently.
	NewID func() protocol.UUID
	// AfterReplies is passed on to the runtime.
	AfterReplies func()
}

// Client says who sent a request.
type Client struct{ ID, Host string }

// Coordinator serves the groups whose partition of __consumer_offsets this node leads.
type Coordinator struct {
	runtime *coordinator.Runtime[*Shard]
	options Options
	view    atomic.Pointer[view]
	memory  atomic.Int64 // estimated bytes held by all serving shards

	rebalances atomic.Int64
}

// view is the cluster's metadata and a number that rises whenever a topic is created, deleted or given partitions.
type view struct {
	*metadata.Image
	topicsVersion uint64
}

// New returns a coordinator that leads nothing.
func New(options Options) *Coordinator {
	c := &Coordinator{options: options}
	c.view.Store(&view{metadata.Empty(), 1})
	c.runtime = coordinator.New(coordinator.Options[*Shard]{
		Logger:        options.Logger,
		Now:           options.Now,
		Partitions:    c.partitions,
		NewMachine:    c.newShard,
		AfterReplies:  options.AfterReplies,
		CommitTimeout: options.Config().OffsetsCommitTimeout,
	})
	return c
}

// Runtime returns what drives the coordinator.
func (c *Coordinator) Runtime() *coordinator.Runtime[*Shard] { return c.runtime }

// SetImage takes new metadata. Calls must not overlap, and must precede the changes of leadership that the
// same image brings: a shard that loaded offsets of a topic newer than its image would take them for a deleted
// topic's.
func (c *Coordinator) SetImage(image *metadata.Image) {
	previous := c.view.Load()
	next := &view{image, previous.topicsVersion}
	var deleted []string
	for before, after := range image.ChangedTopics(previous.Image) {
		replaced := before != nil && (after == nil || before.ID != after.ID)
		if replaced {
			deleted = append(deleted, before.Name)
		}
		if before == nil || replaced || len(before.Partitions) != len(after.Partitions) {
			next.topicsVersion++
		}
	}
	c.view.Store(next)
	if deleted == nil {
		return
	}
	for _, index := range c.runtime.Led() {
		// Such offsets are hidden at once, and a purge that fails is repeated by the next load or sweep.
		c.runtime.Submit(index, func(s *Shard) error { return s.purge(deleted) }, func(error) {})
	}
}

func (c *Coordinator) partitions() int {
	if topic := c.view.Load().Topic(protocol.OffsetsTopic); topic != nil {
		return len(topic.Partitions)
	}
	return 0
}

// submit runs op on the shard that holds a group.
func (c *Coordinator) submit(groupID string, op func(*Shard) error, done func(error)) {
	if len(groupID) > maxStringBytes {
		c.runtime.Refuse(done, kerr.InvalidGroupID)
		return
	}
	c.runtime.Submit(c.runtime.IndexFor(groupID), op, done)
}

// submitNamed is submit for the requests that refuse the empty group ID.
func (c *Coordinator) submitNamed(groupID string, op func(*Shard) error, done func(error)) {
	if groupID == "" {
		c.runtime.Refuse(done, kerr.InvalidGroupID)
		return
	}
	c.submit(groupID, op, done)
}

// submitHeld runs a request that may be answered long after its operation. An op that returns nil has
// taken on the duty to call reply once; a non-nil error there, or from op, is answered through refusal.
func submitHeld[R any](c *Coordinator, groupID string, op func(s *Shard, reply func(R, error)) error, refusal func(error) R, done func(R)) {
	taken := false
	c.submitNamed(groupID, func(s *Shard) error {
		err := op(s, func(response R, refused error) {
			s.host.Reply(func(err error) {
				if err == nil {
					err = refused
				}
				if err != nil {
					response = refusal(err)
				}
				done(response)
			})
		})
		taken = err == nil
		return err
	}, func(err error) {
		if !taken {
			done(refusal(err))
		}
	})
}

// gather starts n jobs and calls done when each has called finished.
func gather(n int, start func(i int, finished func()), done func()) {
	var left atomic.Int64
	left.Store(int64(n) + 1)
	finished := func() {
		if left.Add(-1) == 0 {
			done()
		}
	}
	for i := range n {
		start(i, finished)
	}
	finished()
}

// maxStringBytes is the longest string that the record formats, and older protocol versions, can carry.
const maxStringBytes = math.MaxInt16

func checkLengths(texts ...string) error {
	for _, text := range texts {
		if len(text) > maxStringBytes {
			return protocol.Errorf(kerr.InvalidRequest, "a name of %d bytes exceeds the limit of %d", len(text), maxStringBytes)
		}
	}
	return nil
}

func textOf(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }
