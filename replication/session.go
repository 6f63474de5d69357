package replication

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
)

// session is the set of partitions that one reader follows (KIP-227). A fetch without a session
// gets one that lasts for the request. A change to a partition marks its entry, and a fetch
// looks only at marked entries, so idle partitions cost it nothing.
type session struct {
	// Guarded by the cache's lock.
	id        int32 // 0 unless cached
	nextEpoch int32
	size      int
	lastUsed  time.Time
	place     *list.Element
	busy      bool // a request is using the session
	evicted   bool

	// Fixed.
	byID     bool
	follower bool
	owner    security.Principal
	wake     signal

	// Owned by the request that is using the session.
	topics  map[TopicRef]*sessionTopic
	entries int
	pending []*sessionPartition // entries to look at, in the order of service
	fetch   Fetch
	// misnamed is set by a name longer than any topic's, whose memory the cache does not count.
	misnamed bool
	// Invariant: as of checkedVersion, every entry with a partition is in readable.
	readable       acl.View
	checkedVersion uint64

	mu     sync.Mutex
	marked []*sessionPartition
}

type sessionTopic struct {
	ref        TopicRef
	knownAs    string // the name that ref last led to
	partitions map[int32]*sessionPartition
}

// sessionPartition is a reader's position in one partition.
type sessionPartition struct {
	session *session
	topic   *sessionTopic
	marked  atomic.Bool // in session.marked

	partition *Partition // nil until resolved; watched while set
	request   position
	pending   bool // in session.pending
	forgotten bool
	reported  bool // the reader has been sent highWatermark and start
	// available is the size of what could be read when last measured, which ends at measuredTo.
	available            int
	measuredTo           int64
	highWatermark, start int64
}

// position is what a reader last said about a partition.
type position struct {
	index, leaderEpoch, lastEpoch, maxBytes int32
	offset, start                           int64
}

func newSession(owner security.Principal, byID, follower bool) *session {
	return &session{owner: owner, byID: byID, follower: follower, wake: newSignal(), topics: map[TopicRef]*sessionTopic{}}
}

func (s *session) ref(name string, id protocol.TopicID) TopicRef {
	return TopicRef{Name: name, ID: id, ByID: s.byID}
}

// update takes in a request's new positions and forgotten partitions.
func (s *session) update(req *kmsg.FetchRequest) {
	for i := range req.Topics {
		asked := &req.Topics[i]
		ref := s.ref(asked.Topic, asked.TopicID)
		topic := s.topics[ref]
		if topic == nil && len(asked.Partitions) > 0 {
			topic = &sessionTopic{ref: ref, partitions: make(map[int32]*sessionPartition, len(asked.Partitions))}
			s.topics[ref], s.misnamed = topic, s.misnamed || len(ref.Name) > controller.MaxTopicNameLength
		}
		for j := range asked.Partitions {
			at := &asked.Partitions[j]
			e := topic.partitions[at.Partition]
			if e == nil {
				e = &sessionPartition{session: s, topic: topic}
				topic.partitions[at.Partition] = e
				s.entries++
			}
			// A follower drops an answer that was meant for its previous epoch.
			e.reported = e.reported && (!s.follower || e.request.leaderEpoch == at.CurrentLeaderEpoch)
			e.request = position{
				index: at.Partition, leaderEpoch: max(at.CurrentLeaderEpoch, -1), lastEpoch: at.LastFetchedEpoch,
				maxBytes: at.PartitionMaxBytes, offset: at.FetchOffset, start: at.LogStartOffset,
			}
			s.enqueue(e)
		}
	}
	for _, forgotten := range req.ForgottenTopics {
		if topic := s.topics[s.ref(forgotten.Topic, forgotten.TopicID)]; topic != nil {
			s.forget(topic, forgotten.Partitions)
		}
	}
	if len(req.ForgottenTopics) > 0 {
		s.pending = slices.DeleteFunc(s.pending, func(e *sessionPartition) bool { return e.forgotten })
	}
}

func (s *session) forget(topic *sessionTopic, indexes []int32) {
	for _, index := range indexes {
		if e := topic.partitions[index]; e != nil {
			e.watch(nil)
			e.forgotten = true
			delete(topic.partitions, index)
			s.entries--
		}
	}
	if len(topic.partitions) == 0 {
		delete(s.topics, topic.ref)
	}
}

func (s *session) enqueue(e *sessionPartition) {
	if !e.pending && !e.forgotten {
		e.pending = true
		s.pending = append(s.pending, e)
	}
}

// takeMarked queues the marked entries and appends them to dst.
func (s *session) takeMarked(dst []*sessionPartition) []*sessionPartition {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.marked {
		e.marked.Store(false)
		if !e.forgotten {
			s.enqueue(e)
			dst = append(dst, e)
		}
	}
	s.marked = emptied(s.marked)
	return dst
}

func (s *session) unwatchAll() {
	for _, topic := range s.topics {
		for _, e := range topic.partitions {
			e.watch(nil)
		}
	}
}

// watch moves the entry to another partition, or to none.
func (e *sessionPartition) watch(p *Partition) {
	if old := e.partition; old != nil {
		old.mu.Lock()
		i := slices.Index(old.watchers, e)
		old.watchers = slices.Delete(old.watchers, i, i+1)
		old.mu.Unlock()
	}
	if e.partition = p; p != nil {
		p.mu.Lock()
		p.watchers = append(p.watchers, e)
		p.mu.Unlock()
	}
}

// audience is the kind of reader that a change concerns.
type audience int8

const (
	everyone audience = iota
	followers
	watermarkReaders
)

func (p *Partition) markWatchers(concerned audience, fx *effects) {
	if concerned != followers {
		p.tellListeners(fx)
	}
	for _, e := range p.watchers {
		s := e.session
		if concerned == followers && !s.follower {
			continue
		}
		if !e.marked.Load() {
			e.marked.Store(true)
			s.mu.Lock()
			s.marked = append(s.marked, e)
			s.mu.Unlock()
		}
		// A follower learns the watermark with its next records, unless it serves consumers.
		if concerned == watermarkReaders && s.follower && !p.manager.Config().RackAwareReplicaSelector {
			continue
		}
		if n := len(fx.wakes); n == 0 || fx.wakes[n-1] != s.wake {
			fx.wakes = append(fx.wakes, s.wake)
		}
	}
}
