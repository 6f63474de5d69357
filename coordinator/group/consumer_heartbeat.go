package group

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// Members learn of a rebalance only by heartbeat, so while a group is changing they are asked to send them
// sooner: after hurriedInterval, or longer if the group would send more than one per hurriedSpacing.
const (
	hurriedInterval = 100 * time.Millisecond
	hurriedSpacing  = 500 * time.Microsecond
)

// ConsumerHeartbeat answers a ConsumerGroupHeartbeat, by which a member joins, reconciles and leaves.
func (c *Coordinator) ConsumerHeartbeat(client Client, req *kmsg.ConsumerGroupHeartbeatRequest, done func(*kmsg.ConsumerGroupHeartbeatResponse)) {
	c.ConsumerHeartbeatWithin(acl.View{}, client, req, done)
}

// ConsumerHeartbeatWithin is ConsumerHeartbeat for a client whose regular expression may match only the visible topics.
func (c *Coordinator) ConsumerHeartbeatWithin(visible acl.View, client Client, req *kmsg.ConsumerGroupHeartbeatRequest, done func(*kmsg.ConsumerGroupHeartbeatResponse)) {
	refusal := func(err error) *kmsg.ConsumerGroupHeartbeatResponse {
		return &kmsg.ConsumerGroupHeartbeatResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
	}
	if err := c.checkHeartbeat(req); err != nil {
		done(refusal(err))
		return
	}
	beat := &heartbeat{visible: visible, client: client, req: req, resp: &kmsg.ConsumerGroupHeartbeatResponse{Version: req.Version}}
	submitHeld(c, req.Group, func(s *Shard, reply heartbeatReply) error {
		switch {
		case req.MemberEpoch == joinEpoch:
			s.holdJoin(beat, reply)
		case req.MemberEpoch < joinEpoch:
			reply(beat.resp, s.leaveConsumer(req, beat.resp))
		default:
			if err := s.enrollSender(beat); err != nil {
				return err
			}
			reply(beat.resp, beat.answer())
		}
		return nil
	}, refusal, done)
}

// heartbeat is a ConsumerGroupHeartbeat on its way to its answer.
type heartbeat struct {
	visible acl.View
	client  Client
	req     *kmsg.ConsumerGroupHeartbeatRequest
	resp    *kmsg.ConsumerGroupHeartbeatResponse

	// enrollSender sets these.
	owned  partitionSet
	group  *consumerGroup
	sender *consumerMember
}

type heartbeatReply = func(*kmsg.ConsumerGroupHeartbeatResponse, error)

func (c *Coordinator) checkHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	cfg := c.options.Config()
	if !slices.Contains(cfg.GroupCoordinatorRebalanceProtocols, consumerProtocolType) {
		return protocol.Errorf(kerr.UnsupportedVersion, "group.coordinator.rebalance.protocols does not include consumer")
	}
	if fault := heartbeatFault(req); fault != "" {
		return protocol.Errorf(kerr.InvalidRequest, "%s", fault)
	}
	if err := checkLengths(req.MemberID, textOf(req.InstanceID), textOf(req.RackID), textOf(req.ServerAssignor)); err != nil {
		return err
	}
	if name := req.ServerAssignor; name != nil && !slices.Contains(cfg.GroupConsumerAssignors, *name) {
		return protocol.Errorf(kerr.UnsupportedAssignor, "the assignor %q is not one of: %s", *name, strings.Join(cfg.GroupConsumerAssignors, ", "))
	}
	if regex := textOf(req.SubscribedTopicRegex); regex != "" {
		_, err := coordinator.CompilePattern(regex)
		return err
	}
	return nil
}

func heartbeatFault(req *kmsg.ConsumerGroupHeartbeatRequest) string {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	joining := req.MemberEpoch == joinEpoch
	switch {
	case blank(&req.MemberID) && (req.Version >= 1 || !joining):
		return "the member ID is empty"
	case blank(&req.Group):
		return "the group ID is empty"
	case blank(req.InstanceID):
		return "the instance ID is empty"
	case blank(req.RackID):
		return "the rack ID is empty"
	case joining && req.RebalanceTimeoutMillis == -1:
		return "a joining member must give its rebalance timeout"
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		return "a joining member must give an empty list of owned partitions"
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "a joining member must give topic names or a regular expression"
	case req.MemberEpoch == staticLeaveEpoch && req.InstanceID == nil:
		return "a member that leaves for a while must give its instance ID"
	case req.MemberEpoch < staticLeaveEpoch:
		return "the member epoch is below -2"
	}
	return ""
}

// enrollSender stores what a heartbeat says of its sender.
func (s *Shard) enrollSender(beat *heartbeat) error {
	req := beat.req
	beat.owned = reportedPartitions(req.Topics)
	c, previous, err := s.findSender(req, beat.owned)
	if err != nil {
		return err
	}
	id := req.MemberID
	if id == "" {
		id = s.owner.options.NewID().String()
	}
	if beat.sender, err = c.enroll(previous, id, updatedProfile(previous, beat.client, req)); err != nil {
		return err
	}
	beat.group = s.groups[req.Group].consumer // a new group exists only from its first record
	beat.group.keepAlive(beat.sender)
	beat.group.sponsorPattern(beat.sender, beat.visible)
	return nil
}

// answer moves an enrolled sender towards its target, and tells it how far it has come.
func (beat *heartbeat) answer() error {
	c, m, req, resp, owned := beat.group, beat.sender, beat.req, beat.resp, beat.owned
	if err := c.updateTarget(false); err != nil {
		return err
	}
	before, missedReply := m.assigned, req.MemberEpoch != m.epoch
	if err := c.reconcile(m, owned); err != nil {
		return err
	}
	resp.MemberID, resp.MemberEpoch = new(m.id), m.epoch
	resp.HeartbeatIntervalMillis = int32(c.heartbeatInterval(m).Milliseconds())
	// A client sends every field after an error or a timeout, when it may have missed an assignment.
	full := req.RebalanceTimeoutMillis != -1 && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil) && owned != nil
	if full || missedReply || !m.assigned.equal(before) {
		resp.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for topic, slots := range m.assigned.byTopic() {
			resp.Assignment.Topics = append(resp.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: slots.indexes()})
		}
	}
	return nil
}

// reportedPartitions returns nil if the member did not say what it owns.
func reportedPartitions(topics []kmsg.ConsumerGroupHeartbeatRequestTopic) partitionSet {
	if topics == nil {
		return nil
	}
	slots := []slot{}
	for _, topic := range topics {
		slots = appendSlots(slots, topic.TopicID, topic.Partitions, 0)
	}
	return newPartitionSet(slots)
}

// findSender returns the group and the member that a heartbeat continues, which is nil for a newcomer.
func (s *Shard) findSender(req *kmsg.ConsumerGroupHeartbeatRequest, owned partitionSet) (*consumerGroup, *consumerMember, error) {
	if req.MemberEpoch == joinEpoch {
		c, err := s.groupToJoin(req.Group)
		if err != nil {
			return nil, nil, err
		}
		m, err := c.predecessor(req.MemberID, req.InstanceID)
		return c, m, err
	}
	c, m, err := s.consumerMember(req)
	if err != nil || req.MemberEpoch == m.epoch {
		return c, m, err
	}
	// The previous epoch means a lost response, which is harmless unless the member claims what it has lost.
	// Like Kafka, it takes a topic named without partitions for a claim too.
	unassigned := func(t kmsg.ConsumerGroupHeartbeatRequestTopic) bool {
		return len(t.Partitions) == 0 && !slices.ContainsFunc(m.assigned, func(s slot) bool { return s.Topic == t.TopicID })
	}
	if _, foreign := owned.split(m.assigned); req.MemberEpoch > m.epoch || req.MemberEpoch != m.previousEpoch || owned == nil || len(foreign) > 0 ||
		slices.ContainsFunc(req.Topics, unassigned) {
		return nil, nil, protocol.Errorf(kerr.FencedMemberEpoch,
			"the member sent epoch %d but is at epoch %d; it must give up its partitions and rejoin", req.MemberEpoch, m.epoch)
	}
	return c, m, nil
}

func (s *Shard) consumerMember(req *kmsg.ConsumerGroupHeartbeatRequest) (*consumerGroup, *consumerMember, error) {
	c, err := s.consumerGroup(req.Group)
	if err != nil {
		return nil, nil, err
	}
	m, err := c.member(req.MemberID, req.InstanceID)
	return c, m, err
}

func (c *consumerGroup) member(memberID string, instanceID *string) (*consumerMember, error) {
	return findMember(c.members, c.instances, memberID, instanceID)
}

// predecessor returns the member whose place a joining one takes, or nil.
func (c *consumerGroup) predecessor(memberID string, instanceID *string) (*consumerMember, error) {
	known, holder := c.members[memberID], c.instances[textOf(instanceID)]
	switch {
	case holder == nil || holder == known:
		return known, nil
	case known != nil || holder.epoch != staticLeaveEpoch && holder.classic == nil:
		return nil, protocol.Errorf(kerr.UnreleasedInstanceID, "the instance ID %q is held by the member %s, which has not left", holder.instanceID, holder.id)
	}
	return holder, nil
}

// updatedProfile applies the fields that a heartbeat carries; the others are unchanged.
func updatedProfile(previous *consumerMember, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) *profile {
	var p profile
	if previous != nil {
		p = previous.profile
	}
	if req.MemberEpoch == joinEpoch {
		p = profile{instanceID: p.instanceID} // a join states everything, so what it leaves out is not wanted
	}
	p.client, p.classic = client, nil
	p.instanceID = cmp.Or(textOf(req.InstanceID), p.instanceID)
	p.rackID = cmp.Or(textOf(req.RackID), p.rackID)
	p.assignor = cmp.Or(textOf(req.ServerAssignor), p.assignor)
	if req.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeoutMs = req.RebalanceTimeoutMillis
	}
	if req.SubscribedTopicNames != nil {
		p.topics = sortedSet(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		p.regex = *req.SubscribedTopicRegex
	}
	return &p
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// heartbeatInterval is short just after the group changed and doubles back to the configured one. It stays
// short for a member that waits for partitions, for as long as their owner should take to notice.
func (c *consumerGroup) heartbeatInterval(m *consumerMember) time.Duration {
	settings := c.config()
	configured := settings.ConsumerHeartbeatInterval
	if c.share {
		configured = settings.ShareHeartbeatInterval
	}
	hurried := max(hurriedInterval, time.Duration(len(c.members))*hurriedSpacing)
	calm := c.shard.host.Now().Sub(time.UnixMilli(c.changedMs))
	if m.state == memberUnreleased && calm < 2*configured {
		calm = 0
	}
	return min(max(calm, hurried), configured)
}

func (s *Shard) leaveConsumer(req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) error {
	c, m, err := s.consumerMember(req)
	if err != nil {
		return err
	}
	resp.MemberID, resp.MemberEpoch = new(m.id), req.MemberEpoch
	if req.MemberEpoch == leaveEpoch {
		return c.remove("a member left", m)
	}
	return c.storeHolding(m, &holding{epoch: staticLeaveEpoch, previousEpoch: m.previousEpoch, assigned: m.assigned})
}
