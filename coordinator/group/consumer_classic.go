package group

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// While a group migrates, its classic members are served from the consumer group. A member's epoch is its
// generation; JoinGroup reports what it owns; SyncGroup fetches its assignment; none of them is ever leader.

// consumerProtocolVersion is the newest version of the subscriptions and assignments inside classic messages.
const consumerProtocolVersion = 3

// subscription decodes a consumer's metadata, which lists the same topics under every protocol.
func (l protocolList) subscription() (*kmsg.ConsumerMemberMetadata, error) {
	subscription := new(kmsg.ConsumerMemberMetadata)
	if len(l) == 0 || subscription.ReadFrom(l[0].Metadata) != nil {
		return nil, protocol.Errorf(kerr.InconsistentGroupProtocol, "a member's metadata is not a consumer's subscription")
	}
	return subscription, nil
}

// consumerProfile translates a classic member's profile. The result's slots are what it says it owns.
func (p *classicProfile) consumerProfile(instanceID *string, catalog *view) (*profile, partitionSet, error) {
	subscription, err := p.protocols.subscription()
	if err != nil {
		return nil, nil, err
	}
	owned := []slot{}
	for _, topic := range subscription.OwnedPartitions {
		owned = catalog.appendNamed(owned, topic.Topic, topic.Partitions, 0)
	}
	return &profile{
		instanceID: textOf(instanceID), rackID: textOf(subscription.Rack), client: p.client, topics: sortedSet(subscription.Topics),
		rebalanceTimeoutMs: p.rebalanceTimeoutMs, classic: &classicTerms{p.sessionTimeoutMs, p.protocols},
	}, newPartitionSet(owned), nil
}

func (v *view) appendNamed(slots []slot, name string, partitions []int32, epoch int32) []slot {
	if topic := v.Topic(name); topic != nil {
		return appendSlots(slots, topic.ID, partitions, epoch)
	}
	return slots
}

// classicAssignment encodes what a classic member is assigned, in the version of its subscription.
func (m *consumerMember) classicAssignment(catalog *view) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	if subscription, err := m.classic.protocols.subscription(); err == nil { // it was checked on arrival
		assignment.Version = min(subscription.Version, consumerProtocolVersion)
	}
	for _, topic := range m.assigned.named(catalog).TopicPartitions {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	return assignment.AppendTo(nil)
}

func (c *consumerGroup) joinClassic(req *joinRequest, reply joinReply) error {
	if _, shared := req.protocols.firstShared(c.classicSupport, c.classicMembers); !shared || req.protocolType != consumerProtocolType ||
		c.classicMembers == 0 && c.shard.config().GroupConsumerMigrationPolicy == "disabled" {
		return kerr.InconsistentGroupProtocol
	}
	p, owned, err := req.consumerProfile(req.instanceID, c.shard.catalog())
	if err != nil {
		return err
	}
	id, previous := req.memberID, c.members[req.memberID]
	switch {
	case id == "":
		id, previous = c.shard.newMemberID(req.idPrefix()), c.instances[p.instanceID]
	case req.instanceID != nil:
		if previous, err = c.member(id, req.instanceID); err != nil {
			return err
		}
	}
	if req.mustConfirmID() {
		reply(joinRefusal(id, kerr.MemberIDRequired), nil)
		return nil
	}
	replacesModern := previous != nil && previous.classic == nil
	m, err := c.enroll(previous, id, p)
	if err != nil {
		return err
	}
	c.keepAlive(m)
	if replacesModern && c.shouldDowngrade(nil) {
		switch err := c.downgrade(nil); {
		case err == nil:
			req.memberID = id
			return c.shard.join(req, reply)
		case !errors.Is(err, coordinator.ErrTooLarge):
			return err
		}
	}
	if err := c.updateTarget(true); err != nil {
		return err
	}
	if err := c.reconcile(m, owned); err != nil {
		return err
	}
	m.deadline.Reset(millis(m.rebalanceTimeoutMs))
	reply(&kmsg.JoinGroupResponse{
		Generation: m.epoch, MemberID: m.id, ProtocolType: new(consumerProtocolType), Protocol: new(req.protocols[0].Name),
	}, nil)
	return nil
}

func (c *consumerGroup) classicMember(memberID string, instanceID *string, generation int32) (*consumerMember, error) {
	m, err := c.member(memberID, instanceID)
	switch {
	case err != nil:
		return nil, err
	case m.classic == nil:
		return nil, kerr.UnknownMemberID
	case m.epoch != generation:
		return nil, kerr.IllegalGeneration
	}
	return m, nil
}

func (c *consumerGroup) sync(req *syncRequest, reply syncReply) error {
	m, err := c.classicMember(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	// A member that joined before the group was converted may have been told any of its protocols.
	name := m.classic.protocols[0].Name
	if slices.ContainsFunc(m.classic.protocols, func(p kmsg.JoinGroupRequestProtocol) bool { return p.Name == textOf(req.Protocol) }) {
		name = textOf(req.Protocol)
	}
	if err := req.checkProtocol(consumerProtocolType, name); err != nil {
		return err
	}
	c.keepAlive(m)
	if m.epoch < c.targetEpoch && m.state != memberUnrevoked {
		return kerr.RebalanceInProgress
	}
	m.deadline.Stop()
	reply(&kmsg.SyncGroupResponse{
		ProtocolType: new(consumerProtocolType), Protocol: &name, MemberAssignment: m.classicAssignment(c.shard.catalog()),
	}, nil)
	return nil
}

func (c *consumerGroup) heartbeatClassic(req *kmsg.HeartbeatRequest) error {
	m, err := c.classicMember(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	c.keepAlive(m)
	if err := c.noticeTopics(); err != nil {
		return err
	}
	blocked := slices.ContainsFunc(m.target, func(s slot) bool {
		owner := c.owners[s.PartitionID]
		return owner != nil && owner != m
	})
	if m.epoch >= c.epoch && (m.state == memberStable || m.state == memberUnreleased && blocked) {
		return nil
	}
	if !m.deadline.Running() {
		m.deadline.Reset(millis(m.rebalanceTimeoutMs))
	}
	return kerr.RebalanceInProgress
}

// leave also serves administrators, who remove members of either protocol this way.
func (c *consumerGroup) leave(members []kmsg.LeaveGroupResponseMember) error {
	leavers := map[string]*consumerMember{}
	for i, leaver := range members {
		m, err := findLeaver(c.members, c.instances, leaver)
		if members[i].ErrorCode = protocol.CodeOf(err); err == nil {
			leavers[m.id] = m
		}
	}
	return c.remove("a member left", sortedValues(leavers)...)
}
