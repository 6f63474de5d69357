package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/coordinator"
)

// groupState is a state's name on the wire.
type groupState string

const (
	empty               groupState = "Empty"
	preparingRebalance  groupState = "PreparingRebalance"
	completingRebalance groupState = "CompletingRebalance"
	assigning           groupState = "Assigning"
	reconciling         groupState = "Reconciling"
	stable              groupState = "Stable"
	dead                groupState = "Dead"
)

const classicValueVersion = 3

// classicGroup is a group whose leader computes the assignment.
type classicGroup struct {
	shard *Shard
	id    string

	state        groupState
	stateSinceMs int64
	generation   int32
	protocolType string
	protocol     string
	leader       string // a member's ID, or empty

	members   map[string]*classicMember
	instances map[string]*classicMember
	issued    map[string]*coordinator.Timer // IDs given out with MEMBER_ID_REQUIRED, each with its expiry
	support   map[string]int                // how many members list each protocol
	joining   int                           // members with a JoinGroup held
	unsynced  int                           // members that owe this generation a SyncGroup

	deadline *coordinator.Timer // ends the join phase, or evicts members that do not sync
	// The first rebalance of an empty group waits until newcomers stop arriving, or until delayEndMs.
	delaying   bool
	delayEndMs int64
	newcomers  bool

	crowd     crowd
	gathering *coordinator.Timer // set while the leader's assignment waits for a lull in crowd
}

type (
	joinReply = func(*kmsg.JoinGroupResponse, error)
	syncReply = func(*kmsg.SyncGroupResponse, error)
)

// classicProfile is what a member says about itself in JoinGroup.
type classicProfile struct {
	client             Client
	sessionTimeoutMs   int32
	rebalanceTimeoutMs int32
	protocols          protocolList
}

type classicMember struct {
	classicProfile
	id         string
	instanceID *string
	assignment []byte // from the last completed rebalance

	join     joinReply
	sync     syncReply
	isNew    bool // has not been in any generation
	owesSync bool
	session  *coordinator.Timer
	charged  int
}

func (p *classicProfile) size() int { return memberBytes + len(p.client.ID) + p.protocols.size() }

func (s *Shard) newClassic(id string) *classicGroup {
	c := &classicGroup{
		shard: s, id: id, members: map[string]*classicMember{}, instances: map[string]*classicMember{},
		issued: map[string]*coordinator.Timer{}, support: map[string]int{},
	}
	c.deadline = s.host.NewTimer(c.deadlinePassed)
	c.enter(empty)
	return c
}

// restoreClassic resumes a group from its record. Every member gets a full session to find the coordinator.
func (s *Shard) restoreClassic(g *group) {
	stored, c := g.stored, s.newClassic(g.id)
	g.classic = c
	c.generation, c.protocolType, c.protocol, c.leader = stored.Generation, stored.ProtocolType, textOf(stored.Protocol), textOf(stored.Leader)
	c.stateSinceMs = stored.CurrentStateTimestamp
	for _, saved := range stored.Members {
		if stored.Version == 0 {
			saved.RebalanceTimeoutMillis = saved.SessionTimeoutMillis
		}
		m := c.add(saved.MemberID, saved.InstanceID, classicProfile{
			Client{saved.ClientID, saved.ClientHost}, saved.SessionTimeoutMillis, saved.RebalanceTimeoutMillis,
			protocolList{{Name: c.protocol, Metadata: saved.Subscription}},
		})
		c.assign(m, saved.Assignment)
		m.keepAlive()
		c.state = stable
	}
	if len(c.members) > s.config().GroupMaxSize {
		c.rebalance("the group exceeds group.max.size")
	}
}

// record returns the group as it is stored.
func (c *classicGroup) record() *kmsg.GroupMetadataValue {
	value := &kmsg.GroupMetadataValue{
		Version: classicValueVersion, ProtocolType: c.protocolType, Generation: c.generation,
		Protocol: nullIfEmpty(c.protocol), Leader: nullIfEmpty(c.leader), CurrentStateTimestamp: c.stateSinceMs,
	}
	for _, m := range sortedValues(c.members) {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host,
			RebalanceTimeoutMillis: m.rebalanceTimeoutMs, SessionTimeoutMillis: m.sessionTimeoutMs,
			Subscription: m.protocols.metadata(c.protocol), Assignment: m.assignment,
		})
	}
	return value
}

func (c *classicGroup) store(value *kmsg.GroupMetadataValue) error {
	err := c.shard.host.Append(groupKey(classicGroupRecord, c.id), value.AppendTo(nil))
	if err != nil {
		c.shard.host.Logger().Warn("could not store a group", zap.String("group", c.id), zap.Error(err))
	}
	return err
}

// discardClassic tells waiting members to join again and frees what the classic group holds.
func (g *group) discardClassic() {
	c := g.classic
	if c == nil {
		return
	}
	g.classic = nil
	for _, m := range sortedValues(c.members) {
		c.remove(m, kerr.RebalanceInProgress)
	}
	for id := range c.issued {
		c.withdraw(id)
	}
	c.dropProposal()
	c.deadline.Stop()
}

func (c *classicGroup) enter(state groupState) {
	c.state, c.stateSinceMs = state, c.shard.host.Now().UnixMilli()
}

func (c *classicGroup) currentMember(memberID string, instanceID *string, generation int32) (*classicMember, error) {
	m, err := findMember(c.members, c.instances, memberID, instanceID)
	if err == nil && generation != c.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (c *classicGroup) add(id string, instanceID *string, profile classicProfile) *classicMember {
	m := &classicMember{id: id, instanceID: instanceID}
	m.session = c.shard.host.NewTimer(func() { c.sessionEnded(m) })
	c.members[id] = m
	if instanceID != nil {
		c.instances[*instanceID] = m
	}
	if c.leader == "" {
		c.leader = id
	}
	c.update(m, profile)
	return m
}

func (c *classicGroup) update(m *classicMember, profile classicProfile) {
	m.protocols.count(c.support, -1)
	m.classicProfile = profile
	m.protocols.count(c.support, 1)
	c.assign(m, m.assignment)
}

func (c *classicGroup) assign(m *classicMember, assignment []byte) {
	m.assignment = assignment
	c.shard.recharge(&m.charged, m.size()+len(textOf(m.instanceID))+len(assignment))
}

func (c *classicGroup) rename(m *classicMember, id string) {
	if c.leader == m.id {
		c.leader = id
	}
	delete(c.members, m.id)
	m.id, c.members[id] = id, m
}

// remove drops a member and answers its held requests with cause. It does not start a rebalance.
func (c *classicGroup) remove(m *classicMember, cause error) {
	c.answerJoin(m, nil, cause)
	m.answerSync(nil, cause)
	c.setOwesSync(m, false)
	m.session.Stop()
	m.protocols.count(c.support, -1)
	c.shard.recharge(&m.charged, 0)
	delete(c.members, m.id)
	if m.instanceID != nil {
		delete(c.instances, *m.instanceID)
	}
	if c.leader == m.id {
		c.leader = ""
	}
}

func (c *classicGroup) setOwesSync(m *classicMember, owes bool) {
	if m.owesSync {
		c.unsynced--
	}
	if m.owesSync = owes; owes {
		c.unsynced++
	}
}

func (c *classicGroup) answerJoin(m *classicMember, resp *kmsg.JoinGroupResponse, err error) {
	if m.join != nil {
		m.join(resp, err)
		m.join = nil
		c.joining--
	}
}

func (m *classicMember) answerSync(resp *kmsg.SyncGroupResponse, err error) {
	if m.sync != nil {
		m.sync(resp, err)
		m.sync = nil
		m.keepAlive()
	}
}

func (m *classicMember) keepAlive() {
	if !m.isNew {
		m.session.Reset(millis(m.sessionTimeoutMs))
	}
}

// subscribedTopics reads the members' subscriptions, if they are consumers'.
func (c *classicGroup) subscribedTopics() (topics map[string]bool, known bool) {
	if c.protocolType != consumerProtocolType {
		return nil, false
	}
	topics = map[string]bool{}
	for _, m := range c.members {
		subscription, err := m.protocols.subscription()
		if err != nil {
			return nil, false
		}
		for _, topic := range subscription.Topics {
			topics[topic] = true
		}
	}
	return topics, true
}
