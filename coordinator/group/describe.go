package group

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// unreportedOperations is the authorized-operations field of a reply that does not give them.
const unreportedOperations = math.MinInt32

// ListGroups lists the groups of every shard on this node.
func (c *Coordinator) ListGroups(req *kmsg.ListGroupsRequest, done func(*kmsg.ListGroupsResponse)) {
	shards := c.runtime.Led()
	lists, errs := make([][]kmsg.ListGroupsResponseGroup, len(shards)), make([]error, len(shards))
	gather(len(shards), func(i int, finished func()) {
		c.runtime.Submit(shards[i], func(s *Shard) error {
			lists[i] = make([]kmsg.ListGroupsResponseGroup, 0, len(s.groups))
			for _, g := range s.sortedGroups() {
				if entry := g.listing(); passes(req.StatesFilter, entry.GroupState) && passes(req.TypesFilter, entry.GroupType) {
					lists[i] = append(lists[i], entry)
				}
			}
			return nil
		}, func(err error) {
			if errs[i] = err; errors.Is(err, kerr.NotCoordinator) {
				lists[i], errs[i] = nil, nil // its new leader lists them
			}
			finished()
		})
	}, func() {
		resp := &kmsg.ListGroupsResponse{Version: req.Version, ErrorCode: protocol.CodeOf(errors.Join(errs...))}
		if resp.ErrorCode == 0 {
			resp.Groups = slices.Concat(lists...)
		}
		done(resp)
	})
}

func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(strings.TrimSpace(wanted), value) })
}

func (g *group) listing() kmsg.ListGroupsResponseGroup {
	entry := kmsg.ListGroupsResponseGroup{Group: g.id, GroupState: string(empty), GroupType: "classic"}
	if g.isShare() {
		entry.ProtocolType, entry.GroupState, entry.GroupType = shareType, string(g.consumer.state()), shareType
	} else if g.consumer != nil {
		entry.ProtocolType, entry.GroupState, entry.GroupType = consumerProtocolType, string(g.consumer.state()), "consumer"
	} else if g.classic != nil {
		entry.ProtocolType, entry.GroupState = g.classic.protocolType, string(g.classic.state)
	}
	return entry
}

// DescribeGroups describes classic groups.
func (c *Coordinator) DescribeGroups(req *kmsg.DescribeGroupsRequest, done func(*kmsg.DescribeGroupsResponse)) {
	ids := distinct(req.Groups)
	resp := &kmsg.DescribeGroupsResponse{Version: req.Version, Groups: make([]kmsg.DescribeGroupsResponseGroup, len(ids))}
	gather(len(ids), func(i int, finished func()) {
		out := &resp.Groups[i]
		c.submit(ids[i], func(s *Shard) error { return s.describeClassic(ids[i], out) }, func(err error) {
			if err != nil {
				*out = kmsg.DescribeGroupsResponseGroup{ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
			}
			if errors.Is(err, kerr.GroupIDNotFound) {
				if out.State = string(dead); req.Version < 6 {
					out.ErrorCode = 0
				}
			}
			out.Group, out.AuthorizedOperations = ids[i], unreportedOperations
			finished()
		})
	}, func() { done(resp) })
}

func (s *Shard) describeClassic(id string, out *kmsg.DescribeGroupsResponseGroup) error {
	g := s.groups[id]
	switch {
	case g == nil:
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id)
	case g.consumer != nil:
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a classic group.", id)
	case g.classic == nil:
		out.State = string(empty)
		return nil
	}
	c := g.classic
	out.State, out.ProtocolType = string(c.state), c.protocolType
	if c.state == stable {
		out.Protocol = c.protocol
	}
	for _, m := range sortedValues(c.members) {
		member := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host}
		if member.MemberAssignment = m.assignment; c.state == stable {
			member.ProtocolMetadata = m.protocols.metadata(c.protocol)
		}
		out.Members = append(out.Members, member)
	}
	return nil
}

// DescribeConsumerGroups describes consumer groups.
func (c *Coordinator) DescribeConsumerGroups(req *kmsg.ConsumerGroupDescribeRequest, done func(*kmsg.ConsumerGroupDescribeResponse)) {
	ids := distinct(req.Groups)
	resp := &kmsg.ConsumerGroupDescribeResponse{Version: req.Version, Groups: make([]kmsg.ConsumerGroupDescribeResponseGroup, len(ids))}
	gather(len(ids), func(i int, finished func()) {
		out := &resp.Groups[i]
		c.submitNamed(ids[i], func(s *Shard) error {
			consumer, err := s.consumerGroup(ids[i])
			if err == nil {
				consumer.describe(out)
			}
			return err
		}, func(err error) {
			if err != nil {
				*out = kmsg.ConsumerGroupDescribeResponseGroup{ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
			}
			out.Group, out.AuthorizedOperations = ids[i], unreportedOperations
			finished()
		})
	}, func() { done(resp) })
}

func (c *consumerGroup) describe(out *kmsg.ConsumerGroupDescribeResponseGroup) {
	out.State, out.Epoch, out.AssignmentEpoch, out.AssignorName = string(c.state()), c.epoch, c.targetEpoch, c.assignorName()
	catalog := c.shard.catalog()
	for _, m := range sortedValues(c.members) {
		member := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: nullIfEmpty(m.instanceID), RackID: nullIfEmpty(m.rackID), MemberEpoch: m.epoch,
			ClientID: m.client.ID, ClientHost: m.client.Host, SubscribedTopics: m.topics, SubscribedTopicRegex: new(m.regex),
			Assignment: newPartitionSet(slices.Concat(m.assigned, m.revoking)).named(catalog), TargetAssignment: m.target.named(catalog),
		}
		if m.classic == nil {
			member.MemberType = 1
		}
		out.Members = append(out.Members, member)
	}
}

// distinct drops repeats, which would let a small request ask for a huge reply.
func distinct(ids []string) []string {
	seen := make(map[string]bool, len(ids))
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}

// DescribeShareGroups describes share groups.
func (c *Coordinator) DescribeShareGroups(req *kmsg.ShareGroupDescribeRequest, done func(*kmsg.ShareGroupDescribeResponse)) {
	ids := distinct(req.GroupIDs)
	resp := &kmsg.ShareGroupDescribeResponse{Version: req.Version, Groups: make([]kmsg.ShareGroupDescribeResponseGroup, len(ids))}
	gather(len(ids), func(i int, finished func()) {
		out := &resp.Groups[i]
		c.submitNamed(ids[i], func(s *Shard) error {
			share, err := s.shareGroup(ids[i])
			if err == nil {
				share.describeShare(out)
			}
			return err
		}, func(err error) {
			if err != nil {
				*out = kmsg.ShareGroupDescribeResponseGroup{ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
			}
			out.GroupID, out.AuthorizedOperations = ids[i], unreportedOperations
			finished()
		})
	}, func() { done(resp) })
}

func (c *consumerGroup) describeShare(out *kmsg.ShareGroupDescribeResponseGroup) {
	out.GroupState, out.GroupEpoch, out.AssignmentEpoch, out.Assignor = string(c.state()), c.epoch, c.targetEpoch, shareAssignor
	for _, m := range sortedValues(c.members) {
		member := kmsg.ShareGroupDescribeResponseGroupMember{
			MemberID: m.id, RackID: nullIfEmpty(m.rackID), MemberEpoch: m.epoch, ClientID: m.client.ID, ClientHost: m.client.Host, SubscribedTopicNames: m.topics,
		}
		for _, topic := range m.assigned.named(c.shard.catalog()).TopicPartitions {
			member.Assignment.TopicPartitions = append(member.Assignment.TopicPartitions,
				kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: topic.TopicID, Topic: topic.Topic, Partitions: topic.Partitions})
		}
		out.Members = append(out.Members, member)
	}
}
