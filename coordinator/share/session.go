package share

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// Session epochs with a meaning of their own.
const (
	OpenEpoch  = 0
	CloseEpoch = -1
)

// entryBytes is the memory of a session's partition, with its share of a queue and of a request.
const entryBytes = 1024

// maxEntries bounds the partitions in all of a node's sessions.
func (m *Manager) maxEntries() int64 {
	return min(m.options.Replicas.Config().MemoryShares().FetchSessions/entryBytes, 1_000_000)
}

// Connection is the sessions that were opened on one connection, and end with it. The zero value is ready.
type Connection struct{ sessions []*session }

// session is the partitions that one member reads from this node. Its group's lock guards it.
type session struct {
	group   *group
	member  string
	epoch   int32       // of the next request
	closed  atomic.Bool // also read by the connection, without the lock
	entries []*entry
	byID    map[protocol.PartitionID]*entry
	request *Request // the latest, until it is closed
}

type entry struct {
	id       protocol.PartitionID
	topic    string // empty until the topic has been found
	queue    *queue // counts this entry among its sessions
	announce bool   // the next reply names the partition even if it has nothing
}

// open starts a session in place of any that the member has. The member keeps its locks.
func (g *group) open(member string, connection *Connection) (*session, error) {
	m, old := g.manager, g.sessions[member]
	if limit := m.options.Replicas.Config().Share.MaxSessions; m.sessions.Add(1) > int64(limit) && old == nil {
		m.sessions.Add(-1)
		return nil, protocol.Errorf(kerr.ShareSessionLimitReached, "this broker has reached group.share.max.share.sessions (%d)", limit)
	}
	if old != nil {
		old.close()
	}
	s := &session{group: g, member: member, byID: map[protocol.PartitionID]*entry{}}
	g.sessions[member] = s
	connection.sessions = append(slices.DeleteFunc(connection.sessions, func(other *session) bool { return other.closed.Load() }), s)
	return s, nil
}

// resume returns the session that a request continues.
func (g *group) resume(member string, epoch int32) (*session, error) {
	switch s := g.sessions[member]; {
	case s == nil:
		return nil, kerr.ShareSessionNotFound
	case epoch != s.epoch && epoch != CloseEpoch:
		return nil, protocol.Errorf(kerr.InvalidShareSessionEpoch, "the request has epoch %d, but the session expects %d", epoch, s.epoch)
	default:
		return s, nil
	}
}

// advance makes r the session's latest request. An earlier one stops waiting for records.
func (s *session) advance(r *Request) {
	if s.request != nil {
		s.request.raise()
	}
	s.request, s.epoch = r, s.epoch%math.MaxInt32+1
}

// update adds the partitions that a fetch names and drops those that it forgets.
func (s *session) update(req *kmsg.ShareFetchRequest) {
	before := len(s.entries)
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if id := (protocol.PartitionID{Topic: req.Topics[i].TopicID, Index: req.Topics[i].Partitions[j].Partition}); s.byID[id] == nil {
				s.byID[id] = &entry{id: id, announce: req.ShareSessionEpoch != OpenEpoch || req.MaxRecords > 0}
				s.entries = append(s.entries, s.byID[id])
			}
		}
	}
	for _, topic := range req.ForgottenTopicsData {
		for _, index := range topic.Partitions {
			if e := s.byID[protocol.PartitionID{Topic: topic.TopicID, Index: index}]; e != nil {
				e.detach()
				delete(s.byID, e.id)
			}
		}
	}
	if len(s.byID) < len(s.entries) {
		s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool { return s.byID[e.id] == nil })
	}
	s.group.manager.entries.Add(int64(len(s.entries) - before))
}

// fits reports whether the node has room for the partitions that a fetch would add to s, which may be nil.
func (m *Manager) fits(s *session, req *kmsg.ShareFetchRequest) bool {
	added := 0
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if s == nil || s.byID[protocol.PartitionID{Topic: req.Topics[i].TopicID, Index: req.Topics[i].Partitions[j].Partition}] == nil {
				added++
			}
		}
	}
	return added == 0 || m.entries.Load()+int64(added) <= m.maxEntries()
}

// attach gives the entry its partition's queue, which it starts if need be.
func (e *entry) attach(g *group, unsure bool, now time.Time) error {
	if e.queue != nil && e.queue.ended == nil {
		if now.Sub(e.queue.checkedAt) >= checkInterval {
			e.queue.check(now)
		}
		return nil
	}
	e.detach()
	q := g.queues[e.id]
	if q == nil {
		partition, err := g.locate(e.id, e.topic != "", unsure)
		if err != nil {
			return err
		}
		q = &queue{window: window{start: -1, end: -1}, group: g, id: e.id, partition: partition, checkedAt: now}
		q.unlisten, g.queues[e.id] = partition.Listen(q.logChanged), q
		g.list(q)
	}
	q.check(now) // An administrator may have reset it since the last member left.
	e.queue, q.sessions = q, q.sessions+1
	return nil
}

// locate returns the partition if this node leads it. Like Kafka, it tells a topic that has gone from an unknown ID.
func (g *group) locate(id protocol.PartitionID, existed, unsure bool) (*replication.Partition, error) {
	ref := replication.TopicRef{ID: id.Topic, ByID: true}
	topic := g.manager.options.Replicas.Topic(ref)
	if topic == nil && existed {
		return nil, kerr.UnknownTopicOrPartition
	}
	partition, err := topic.Locate(ref, id.Index, unsure)
	if err != nil {
		return nil, err
	}
	return partition, partition.CheckLeader(-1)
}

func (e *entry) detach() {
	if q := e.queue; q != nil {
		e.queue, q.sessions = nil, q.sessions-1
		q.group.tickBy(time.Unix(0, 0)) // The queue outlives the moment, in case a new session replaces this one.
	}
}

func (s *session) close() {
	for _, e := range s.entries {
		e.detach()
	}
	if s.request != nil {
		s.request.raise()
	}
	s.group.manager.entries.Add(-int64(len(s.entries)))
	s.group.manager.sessions.Add(-1)
	delete(s.group.sessions, s.member)
	s.entries, s.byID, s.request = nil, nil, nil
	s.closed.Store(true)
}

// leave closes the session and releases what its member holds. asked is false if its connection has ended instead.
func (s *session) leave(now time.Time, asked bool) {
	for _, e := range s.entries {
		if q := s.group.queues[e.id]; q != nil {
			q.releaseIf(func(held *status) bool { return held.member == s.member }, q.terms(now, asked))
		}
	}
	s.close()
}

// Close ends the connection's sessions. It must follow the connection's last request.
func (c *Connection) Close(now time.Time) {
	for _, s := range c.sessions {
		if s.group.mu.Lock(); !s.closed.Load() {
			s.leave(now, false)
		}
		s.group.unlock()
	}
	c.sessions = nil
}
