package replication

import (
	"container/list"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/security"
)

const (
	// sessionIdleLimit is how long an unused session is safe from eviction.
	sessionIdleLimit = 2 * time.Minute
	// maxSessionPartitions bounds the partitions in all consumers' sessions together, and in all followers'.
	maxSessionPartitions  = 1_000_000
	sessionPartitionBytes = 512

	sessionlessEpoch = -1
	firstFetchByID   = 13
)

func sessionPartitions(c *config.Broker) int {
	return int(min(c.MemoryShares().FetchSessions/sessionPartitionBytes, maxSessionPartitions))
}

// sessionCache holds the sessions that outlive a request. A reader that finds it full is served
// without one.
type sessionCache struct {
	mu                   sync.Mutex
	byID                 map[int32]*session
	consumers, followers sessionList
}

// sessionList holds one kind of reader's sessions, least recently used first.
type sessionList struct {
	list.List
	partitions int
}

// acquire returns the request's session, for it alone until release.
func (m *Manager) acquireSession(req *kmsg.FetchRequest, user security.Principal, follower bool, now time.Time) (*session, *kerr.Error) {
	c := &m.sessions
	var dropped []*session
	defer func() {
		for _, s := range dropped {
			s.unwatchAll()
		}
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	s, byID := c.byID[req.SessionID], req.Version >= firstFetchByID
	if s != nil && (s.owner != user || s.follower != follower) {
		s = nil // Or whoever guessed its ID could close it, and learn its topics' names.
	}
	if req.SessionEpoch == 0 || req.SessionEpoch == sessionlessEpoch {
		if s != nil {
			dropped = c.evict(s, dropped)
		}
		s = newSession(user, byID, follower)
		if s.busy = true; req.SessionEpoch == 0 {
			dropped = c.admit(s, m.Config().MaxIncrementalFetchSessionCacheSlots, m.options.Random, now, dropped)
		}
		return s, nil
	}
	switch {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.busy || s.nextEpoch != req.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byID != byID:
		return nil, kerr.FetchSessionTopicIDError
	}
	s.busy, s.lastUsed, s.nextEpoch = true, now, nextSessionEpoch(s.nextEpoch)
	c.listOf(s).MoveToBack(s.place)
	return s, nil
}

func nextSessionEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

func (c *sessionCache) listOf(s *session) *sessionList {
	if s.follower {
		return &c.followers
	}
	return &c.consumers
}

// admit caches s if there is room. Followers have slots of their own, so consumers cannot crowd them out.
func (c *sessionCache) admit(s *session, slots int, random func() int32, now time.Time, dropped []*session) []*session {
	peers := c.listOf(s)
	for peers.Len() > 0 {
		oldest := peers.Front().Value.(*session)
		if now.Sub(oldest.lastUsed) < sessionIdleLimit {
			break
		}
		dropped = c.evict(oldest, dropped)
	}
	if peers.Len() >= slots {
		return dropped
	}
	for s.id <= 0 || c.byID[s.id] != nil {
		s.id = random()
	}
	if c.byID == nil {
		c.byID = map[int32]*session{}
	}
	c.byID[s.id], s.place, s.lastUsed, s.nextEpoch = s, peers.PushBack(s), now, 1
	return dropped
}

// evict appends s to dropped unless a request is using it; that request then cleans up.
func (c *sessionCache) evict(s *session, dropped []*session) []*session {
	delete(c.byID, s.id)
	c.listOf(s).Remove(s.place)
	c.listOf(s).partitions -= s.size
	if s.evicted = true; s.busy {
		return dropped
	}
	return append(dropped, s)
}

// keep accounts for the session's new size, and returns its ID, or 0 if it is not to be kept.
func (c *sessionCache) keep(s *session, limit int) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.id == 0 || s.evicted {
		return 0
	}
	peers, growth := c.listOf(s), s.entries-s.size
	peers.partitions, s.size = peers.partitions+growth, s.entries
	// A session may open empty, but ends if a later request leaves it so.
	if s.entries == 0 && s.nextEpoch > 1 || s.misnamed || growth > 0 && peers.partitions > limit {
		c.evict(s, nil)
		return 0
	}
	return s.id
}

func (c *sessionCache) release(s *session) {
	c.mu.Lock()
	s.busy = false
	over := s.id == 0 || s.evicted
	c.mu.Unlock()
	if over {
		s.unwatchAll()
	}
}

// expectFollowers keeps followers' fetches short for a while. A follower adds a new partition
// only between fetches, and writes to it cannot be acknowledged until then.
func (m *Manager) expectFollowers(now time.Time, fx *effects) {
	if previous := m.newLeadership.Swap(now.UnixNano()); now.UnixNano()-previous < int64(newLeadershipWindow/2) {
		return
	}
	c := &m.sessions
	c.mu.Lock()
	defer c.mu.Unlock()
	for place := c.followers.Front(); place != nil; place = place.Next() {
		fx.wakes = append(fx.wakes, place.Value.(*session).wake)
	}
}
