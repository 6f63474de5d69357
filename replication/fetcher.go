package replication

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

const (
	followerFetchVersion = 17
	firstRetryDelay      = 5 * time.Millisecond
)

// Fetcher copies partitions from one leader over one fetch session. One caller alternates
// NextRequest with Handle or Fail.
type Fetcher struct {
	Leader  int32
	manager *Manager
	wake    signal
	// unsynced counts the logs whose sync the next request waits for.
	unsynced atomic.Int32

	mu      sync.Mutex
	changes []followingChange

	partitions   map[protocol.PartitionID]*following
	dirty        []*following
	paused       []*following
	forgotten    []protocol.PartitionID
	inSession    int
	sessionID    int32
	sessionEpoch int32
	retryAt      time.Time
	failures     int
	request      kmsg.FetchRequest
	positions    []kmsg.FetchRequestTopicPartition
}

type followingChange struct {
	*following
	ended bool
}

func newFetcher(m *Manager, leader int32) *Fetcher {
	return &Fetcher{Leader: leader, manager: m, wake: newSignal(), partitions: map[protocol.PartitionID]*following{}}
}

// Changed is signalled when NextRequest may have something to send.
func (f *Fetcher) Changed() <-chan struct{} { return f.wake }

func (f *Fetcher) changed(follow *following, ended bool) {
	f.mu.Lock()
	f.changes = append(f.changes, followingChange{follow, ended})
	f.mu.Unlock()
	f.wake.raise()
}

func (f *Fetcher) takeChanges() {
	f.mu.Lock()
	changes := f.changes
	f.changes = nil
	f.mu.Unlock()
	for _, change := range changes {
		id := change.partition.id
		if !change.ended {
			f.partitions[id], f.retryAt = change.following, time.Time{}
			f.markDirty(change.following)
			continue
		}
		f.leaveSession(change.following)
		delete(f.partitions, id)
	}
}

func (f *Fetcher) markDirty(follow *following) {
	if !follow.dirty {
		follow.dirty = true
		f.dirty = append(f.dirty, follow)
	}
}

func (f *Fetcher) leaveSession(follow *following) {
	if follow.inSession {
		follow.inSession = false
		f.inSession--
		f.forgotten = append(f.forgotten, follow.partition.id)
	}
}

func (f *Fetcher) pause(follow *following, until time.Time) {
	f.leaveSession(follow)
	follow.retryAt = until
	f.paused = append(f.paused, follow)
}

// resume returns when the next paused partition is due, or the zero time.
func (f *Fetcher) resume(now time.Time) (next time.Time) {
	f.paused = slices.DeleteFunc(f.paused, func(follow *following) bool {
		if follow.throttled && !now.Before(follow.retryAt) {
			follow.retryAt = follow.heldBy(f.manager, now)
		}
		if !now.Before(follow.retryAt) {
			follow.retryAt, follow.throttled = time.Time{}, false
			f.markDirty(follow)
			return true
		}
		if next.IsZero() || follow.retryAt.Before(next) {
			next = follow.retryAt
		}
		return false
	})
	return next
}

// NextRequest returns the request to send, valid until the next call. If there is none yet, call
// again on Changed, or at retryAt unless that is zero.
func (f *Fetcher) NextRequest(now time.Time) (req *kmsg.FetchRequest, retryAt time.Time) {
	f.takeChanges()
	if now.Before(f.retryAt) {
		return nil, f.retryAt
	}
	retryAt = f.resume(now)
	f.dirty = slices.DeleteFunc(f.dirty, func(follow *following) bool {
		follow.dirty = f.partitions[follow.partition.id] == follow && follow.retryAt.IsZero()
		return !follow.dirty
	})
	if len(f.dirty) == 0 && f.inSession == 0 || !f.awaitSync() {
		return nil, retryAt
	}
	v := f.manager.view.Load()
	wait := v.config.ReplicaFetchWaitMax
	if !retryAt.IsZero() {
		wait = min(wait, retryAt.Sub(now)+time.Millisecond)
	}
	f.request = kmsg.FetchRequest{
		Version: followerFetchVersion, ReplicaID: -1,
		ReplicaState:  kmsg.FetchRequestReplicaState{ID: f.manager.self, Epoch: v.brokerEpoch},
		MaxWaitMillis: int32(wait.Milliseconds()), MinBytes: int32(v.config.ReplicaFetchMinBytes),
		MaxBytes:  int32(v.config.ReplicaFetchResponseMaxBytes),
		SessionID: f.sessionID, SessionEpoch: f.sessionEpoch, Topics: f.request.Topics[:0],
	}
	f.addPositions(int32(v.config.ReplicaFetchMaxBytes))
	f.addForgotten()
	return &f.request, time.Time{}
}

// awaitSync reports whether every position may be sent. The leader takes a fetch offset as the
// promise that all below it is synced.
func (f *Fetcher) awaitSync() bool {
	if f.unsynced.Load() > 0 {
		return false
	}
	ready := true
	for _, follow := range f.dirty {
		ready = follow.settlePosition() && ready
	}
	return ready
}

// synced ends one of the waits that unsynced counts. A failed sync closes its replica and never
// raises Synced, so the error needs no handling here.
func (f *Fetcher) synced(error) {
	if f.unsynced.Add(-1) == 0 {
		f.wake.raise()
	}
}

var blankPosition = kmsg.NewFetchRequestTopicPartition()

func (f *Fetcher) addPositions(maxBytes int32) {
	f.positions = slices.Grow(f.positions[:0], len(f.dirty))
	topics, first := f.request.Topics, 0
	for _, follow := range f.dirty {
		p, at := follow.partition, blankPosition
		offsets := p.log.Offsets()
		at.Partition, at.CurrentLeaderEpoch, at.PartitionMaxBytes = p.id.Index, follow.epoch, maxBytes
		at.FetchOffset, at.LogStartOffset = follow.position, offsets.Start
		if offsets.Start < offsets.End {
			at.LastFetchedEpoch = p.log.LastEpoch()
		}
		if len(topics) == 0 || topics[len(topics)-1].TopicID != p.id.Topic {
			topics, first = append(topics, kmsg.FetchRequestTopic{TopicID: p.id.Topic}), len(f.positions)
		}
		f.positions = append(f.positions, at)
		topics[len(topics)-1].Partitions = f.positions[first:]
		if follow.dirty = false; !follow.inSession {
			follow.inSession = true
			f.inSession++
		}
	}
	f.request.Topics, f.dirty = topics, emptied(f.dirty)
}

func (f *Fetcher) addForgotten() {
	for _, id := range f.forgotten {
		if follow := f.partitions[id]; f.sessionEpoch > 0 && (follow == nil || !follow.inSession) {
			f.request.ForgottenTopics = append(f.request.ForgottenTopics,
				kmsg.FetchRequestForgottenTopic{TopicID: id.Topic, Partitions: []int32{id.Index}})
		}
	}
	f.forgotten = f.forgotten[:0]
}

// Handle applies the leader's response to the last request.
func (f *Fetcher) Handle(resp *kmsg.FetchResponse, now time.Time) {
	if resp.ErrorCode != 0 {
		f.Fail(kerr.ErrorForCode(resp.ErrorCode), now)
		return
	}
	fx := f.manager.newEffects()
	for i := range resp.Topics {
		topic := &resp.Topics[i]
		for j := range topic.Partitions {
			reply := &topic.Partitions[j]
			if follow := f.partitions[protocol.PartitionID{Topic: topic.TopicID, Index: reply.Partition}]; follow != nil && follow.inSession {
				f.handlePartition(follow, reply, now, fx)
			}
		}
	}
	fx.run()
	f.failures, f.sessionID, f.sessionEpoch = 0, resp.SessionID, nextSessionEpoch(f.sessionEpoch)
	if resp.SessionID == 0 {
		f.restartSession()
	}
}

func (f *Fetcher) handlePartition(follow *following, reply *kmsg.FetchResponseTopicPartition, now time.Time, fx *effects) {
	log := follow.partition.log
	before := log.Offsets()
	resumeAt, err := follow.accept(reply, now, fx)
	after := log.Offsets()
	if after.Start != before.Start {
		f.unsynced.Add(1) // The leader's DeleteRecords relies on the start that is reported.
		log.Flush(f.synced)
	}
	if err != nil {
		if follow.failures == 0 && !isRoutine(err) {
			f.manager.log.Warn("cannot replicate a partition; retrying", zap.Stringer("partition", follow.partition.name),
				zap.Int32("leader", f.Leader), zap.Error(err))
		}
		f.pause(follow, now.Add(f.retryDelay(&follow.failures)))
		return
	}
	follow.failures = 0
	cut := reply.DivergingEpoch.EndOffset >= 0 || reply.ErrorCode == kerr.OffsetOutOfRange.Code // Its last epoch may be all that changed.
	if follow.throttled = now.Before(resumeAt); follow.throttled {
		f.pause(follow, resumeAt)
	} else if after.End != before.End || after.Start != before.Start || cut {
		f.markDirty(follow)
	}
}

// Fail notes that the last request got no usable response.
func (f *Fetcher) Fail(cause error, now time.Time) {
	const failuresWorthLogging = 10
	if f.failures == failuresWorthLogging {
		f.manager.log.Warn("cannot fetch from a leader; retrying", zap.Int32("leader", f.Leader), zap.Error(cause))
	}
	f.retryAt = now.Add(f.retryDelay(&f.failures))
	f.restartSession()
}

func (f *Fetcher) retryDelay(failures *int) time.Duration {
	*failures++
	return min(firstRetryDelay<<min(*failures-1, 16), f.manager.Config().ReplicaFetchBackoff)
}

func (f *Fetcher) restartSession() {
	f.sessionEpoch, f.inSession, f.forgotten = 0, 0, nil
	for _, id := range slices.SortedFunc(maps.Keys(f.partitions), protocol.PartitionID.Compare) {
		f.partitions[id].inSession = false
		f.markDirty(f.partitions[id])
	}
}
