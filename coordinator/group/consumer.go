package group

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

const consumerProtocolType = "consumer"

// Member epochs with a meaning of their own.
const (
	joinEpoch        = 0
	leaveEpoch       = -1
	staticLeaveEpoch = -2 // the member will return, and its partitions wait for it
)

// consumerGroup is a group whose assignment the broker computes (KIP-848). A change of members,
// subscriptions or topics raises epoch; a target is computed for that epoch; each member then moves to its
// target on its own.
type consumerGroup struct {
	shard *Shard
	id    string
	share bool

	// These change only in Apply.
	epoch          int32
	changedMs      int64 // when epoch was last written
	topicsHash     int64 // of the subscribed topics' IDs and sizes at epoch
	targetEpoch    int32
	members        map[string]*consumerMember
	instances      map[string]*consumerMember
	subscribers    map[string]int
	patterns       map[string]*pattern
	classicSupport map[string]int // how many classic members list each protocol
	classicMembers int
	// Invariant: a partition is assigned to, or being revoked from, one member at most.
	owners map[protocol.PartitionID]*consumerMember

	checkedVersion uint64 // the topics version that topicsHash is known to match; 0 if none
	nextAssignMs   int64
}

// profile is what a member has said about itself. An empty string stands for null.
type profile struct {
	instanceID, rackID string
	client             Client
	topics             []string // sorted
	regex, assignor    string
	rebalanceTimeoutMs int32
	classic            *classicTerms // set while the member speaks the classic protocol
}

type classicTerms struct {
	sessionTimeoutMs int32
	protocols        protocolList
}

// memberState has the values that Kafka stores.
type memberState int8

const (
	memberStable     memberState = 0
	memberUnrevoked  memberState = 1 // must give up partitions before it moves to the target epoch
	memberUnreleased memberState = 2 // at the target epoch, but waiting for others to give up partitions
)

// holding is how far a member has come towards its target.
type holding struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   partitionSet
}

type consumerMember struct {
	id string
	profile
	holding
	target partitionSet

	session  *coordinator.Timer
	deadline *coordinator.Timer // runs while the member owes a revocation, a JoinGroup or a SyncGroup
	charged  int
}

func (p *profile) sameSubscription(other *profile) bool {
	return slices.Equal(p.topics, other.topics) && p.regex == other.regex && p.assignor == other.assignor
}

func (p *profile) equal(other *profile) bool {
	a, b := p.classic, other.classic
	return p.sameSubscription(other) && p.instanceID == other.instanceID && p.rackID == other.rackID &&
		p.client == other.client && p.rebalanceTimeoutMs == other.rebalanceTimeoutMs &&
		(a == b || a != nil && b != nil && a.sessionTimeoutMs == b.sessionTimeoutMs && a.protocols.equal(b.protocols))
}

func (p *profile) size() int {
	size := memberBytes + len(p.instanceID) + len(p.rackID) + len(p.client.ID) + len(p.regex)
	for _, topic := range p.topics {
		size += nameBytes + len(topic)
	}
	if p.classic != nil {
		size += p.classic.protocols.size()
	}
	return size
}

func (s *Shard) newConsumer(id string) *consumerGroup {
	return &consumerGroup{
		shard: s, id: id, members: map[string]*consumerMember{}, instances: map[string]*consumerMember{},
		subscribers: map[string]int{}, patterns: map[string]*pattern{}, classicSupport: map[string]int{},
		owners: map[protocol.PartitionID]*consumerMember{},
	}
}

func (s *Shard) consumerGroup(id string) (*consumerGroup, error) {
	switch g := s.groups[id]; {
	case g == nil:
		return nil, protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id)
	case g.consumer == nil || g.consumer.share:
		return nil, protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", id)
	default:
		return g.consumer, nil
	}
}

func (c *consumerGroup) config() *config.Group {
	return c.shard.config().Group(c.shard.catalog().GroupConfigs(c.id))
}

func (c *consumerGroup) state() groupState {
	switch {
	case len(c.members) == 0:
		return empty
	case c.share:
		return stable
	case c.epoch > c.targetEpoch:
		return assigning
	}
	for _, m := range c.members {
		if m.state != memberStable || m.epoch != c.targetEpoch {
			return reconciling
		}
	}
	return stable
}

func (c *consumerGroup) setProfile(m *consumerMember, p profile) {
	if !m.sameSubscription(&p) {
		c.checkedVersion = 0
	}
	c.index(m, &p, 1) // first, so that a pattern in both profiles keeps its matches
	c.index(m, &m.profile, -1)
	if p.instanceID != "" {
		c.instances[p.instanceID] = m
	}
	m.profile = p
	c.recharge(m)
}

// index adds a profile to the group's counts or, with a delta of -1, takes it out.
func (c *consumerGroup) index(m *consumerMember, p *profile, delta int) {
	for _, topic := range p.topics {
		addCount(c.subscribers, topic, delta)
	}
	if p.regex != "" {
		if c.patterns[p.regex] == nil {
			c.patterns[p.regex] = &pattern{}
		}
		if c.patterns[p.regex].users += delta; c.patterns[p.regex].users == 0 {
			delete(c.patterns, p.regex)
		}
	}
	if p.classic != nil {
		c.classicMembers += delta
		p.classic.protocols.count(c.classicSupport, delta)
	}
	if delta < 0 && c.instances[p.instanceID] == m {
		delete(c.instances, p.instanceID)
	}
}

func (c *consumerGroup) setTarget(m *consumerMember, target partitionSet) {
	m.target = target
	c.recharge(m)
}

func (c *consumerGroup) setHolding(m *consumerMember, h holding) {
	for _, s := range slices.Concat(m.assigned, m.revoking) {
		if c.owners[s.PartitionID] == m { // after compaction, a later owner's record can come first
			delete(c.owners, s.PartitionID)
		}
	}
	for _, s := range slices.Concat(h.assigned, h.revoking) {
		c.owners[s.PartitionID] = m
	}
	m.holding = h
	c.recharge(m)
}

func (c *consumerGroup) recharge(m *consumerMember) {
	c.shard.recharge(&m.charged, len(m.id)+m.size()+partitionBytes*(len(m.target)+len(m.assigned)+len(m.revoking)))
}

func (c *consumerGroup) drop(m *consumerMember) {
	c.setHolding(m, holding{})
	c.setProfile(m, profile{})
	c.shard.recharge(&m.charged, 0)
	m.session.Stop()
	m.deadline.Stop()
	delete(c.members, m.id)
}

// startTimers gives every member of a loaded or converted group a full session.
func (c *consumerGroup) startTimers() {
	for _, m := range sortedValues(c.members) {
		c.keepAlive(m)
		if m.state == memberUnrevoked {
			m.deadline.Reset(millis(m.rebalanceTimeoutMs))
		}
	}
}

func (c *consumerGroup) keepAlive(m *consumerMember) {
	switch {
	case m.classic != nil:
		m.session.Reset(millis(m.classic.sessionTimeoutMs))
	case c.share:
		m.session.Reset(c.config().ShareSessionTimeout)
	default:
		m.session.Reset(c.config().ConsumerSessionTimeout)
	}
}

func (c *consumerGroup) timedOut(m *consumerMember, timer *coordinator.Timer, reason string) {
	if c.remove("a member was removed: "+reason, m) != nil {
		timer.Reset(retryDelay)
		return
	}
	c.shard.logRemoval(c.id, m.id, reason)
}

// remove takes members out of the group, which may turn it into a classic one.
func (c *consumerGroup) remove(reason string, leavers ...*consumerMember) error {
	if len(leavers) == 0 {
		return nil
	}
	if c.shouldDowngrade(leavers) {
		// A classic group must fit in one record. One that does not stays as it is, without the leavers.
		if err := c.downgrade(leavers); !errors.Is(err, coordinator.ErrTooLarge) {
			return err
		}
	}
	batch := c.shard.host.Begin()
	for _, m := range leavers {
		c.addMemberTombstones(batch, m.id)
	}
	c.addEpoch(batch, c.epoch+1, c.topicsHash)
	if len(leavers) == len(c.members) {
		c.addTargetEpoch(batch, c.epoch+1) // an empty group has nothing to assign
	}
	return c.appendRebalance(batch, reason)
}

// enroll stores a member's profile under id and returns the member. previous is nil for a newcomer. A static
// member that comes back under a new ID, or after leaving, inherits its place without disturbing the others.
func (c *consumerGroup) enroll(previous *consumerMember, id string, p *profile) (*consumerMember, error) {
	inherits := previous != nil && (previous.id != id || previous.epoch == staticLeaveEpoch)
	if previous != nil && !inherits && previous.equal(p) {
		return previous, nil
	}
	if err := c.makeRoom(previous, p); err != nil {
		return nil, err
	}
	batch := c.shard.host.Begin()
	if inherits {
		c.addMemberTombstones(batch, previous.id)
	}
	c.addProfile(batch, id, p)
	if inherits {
		c.addTarget(batch, id, previous.target)
		c.addHolding(batch, id, &holding{assigned: previous.assigned})
	}
	reason := ""
	if previous == nil {
		reason = "a member joined"
	} else if !previous.sameSubscription(p) {
		reason = "a member changed its subscription"
	}
	if reason != "" {
		c.addEpoch(batch, max(c.epoch, 1)+1, c.topicsHash)
	}
	if c.targetEpoch == 0 {
		c.addTargetEpoch(batch, 1) // the empty assignment, which keeps every member's epoch above joinEpoch
	}
	if err := c.appendRebalance(batch, reason); err != nil {
		return nil, err
	}
	return c.shard.groups[c.id].consumer.members[id], nil
}

func (c *consumerGroup) makeRoom(previous *consumerMember, p *profile) error {
	if previous != nil {
		growth := p.size() - previous.size()
		if !previous.sameSubscription(p) {
			growth = max(growth, partitionBytes) // however short, it may bring partitions
		}
		return c.shard.admitChange(growth, kerr.GroupMaxSizeReached)
	}
	kind, limit := consumerProtocolType, c.shard.config().GroupConsumerMaxSize
	if c.share {
		kind, limit = shareType, c.shard.config().Share.MaxMembers
	}
	if len(c.members) >= limit {
		return protocol.Errorf(kerr.GroupMaxSizeReached, "the group has reached group.%s.max.size (%d)", kind, limit)
	}
	return c.shard.admit(p.size(), kerr.GroupMaxSizeReached)
}
