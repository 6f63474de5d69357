package group

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// A share group (KIP-932) is a consumerGroup whose members may have partitions in common, and so never wait for
// each other. Its records are a consumer group's, with shareRecords added to their type.

const (
	shareType                = "share"
	shareRecords  recordType = 10000
	shareAssignor            = "simple"
	// MaxIDBytes is the length of the longest group ID.
	MaxIDBytes = maxStringBytes
)

// IsShareMemberID reports whether a member of a share group may have that ID.
func IsShareMemberID(id string) bool {
	return id != "" && len(id) <= 4*36 && utf8.RuneCountInString(id) <= 36
}

func (c *consumerGroup) groupKey(kind recordType) []byte { return groupKey(c.typeOf(kind), c.id) }

func (c *consumerGroup) memberKey(kind recordType, memberID string) []byte {
	return memberKey(c.typeOf(kind), c.id, memberID)
}

func (c *consumerGroup) typeOf(kind recordType) recordType {
	if c.share {
		return kind + shareRecords
	}
	return kind
}

// isShare is false for a nil group.
func (g *group) isShare() bool { return g != nil && g.consumer != nil && g.consumer.share }

func (g *group) errIsShare() error {
	return protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", g.id)
}

func (s *Shard) shareGroup(id string) (*consumerGroup, error) {
	switch g := s.groups[id]; {
	case g == nil:
		return nil, protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id)
	case !g.isShare():
		return nil, protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a share group.", id)
	default:
		return g.consumer, nil
	}
}

// shareGroupOrBlank returns, for a group that does not exist, one good only for writing the records that create it.
func (s *Shard) shareGroupOrBlank(id string) (*consumerGroup, error) {
	if s.groups[id] != nil {
		return s.shareGroup(id)
	}
	c := s.newConsumer(id)
	c.share = true
	return c, nil
}

// ShareHeartbeat answers a ShareGroupHeartbeat, by which a member joins, learns its partitions and leaves.
func (c *Coordinator) ShareHeartbeat(client Client, req *kmsg.ShareGroupHeartbeatRequest, done func(*kmsg.ShareGroupHeartbeatResponse)) {
	resp := &kmsg.ShareGroupHeartbeatResponse{Version: req.Version}
	finish := func(err error) {
		if err != nil {
			*resp = kmsg.ShareGroupHeartbeatResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
		}
		done(resp)
	}
	if err := checkShareHeartbeat(req); err != nil {
		finish(err)
		return
	}
	c.submit(req.GroupID, func(s *Shard) error { return s.shareHeartbeat(client, req, resp) }, finish)
}

func checkShareHeartbeat(req *kmsg.ShareGroupHeartbeatRequest) error {
	var fault string
	switch {
	case !IsShareMemberID(req.MemberID) || strings.TrimSpace(req.MemberID) == "":
		fault = "a member ID takes 1 to 36 characters"
	case strings.TrimSpace(req.GroupID) == "":
		fault = "the group ID is empty"
	case req.RackID != nil && strings.TrimSpace(*req.RackID) == "":
		fault = "the rack ID is empty"
	case req.MemberEpoch == joinEpoch && len(req.SubscribedTopicNames) == 0:
		fault = "a joining member must give topic names"
	case req.MemberEpoch < leaveEpoch:
		fault = "the member epoch is below -1"
	default:
		return checkLengths(textOf(req.RackID))
	}
	return protocol.Errorf(kerr.InvalidRequest, "%s", fault)
}

func (s *Shard) shareHeartbeat(client Client, req *kmsg.ShareGroupHeartbeatRequest, resp *kmsg.ShareGroupHeartbeatResponse) error {
	find := s.shareGroup
	if req.MemberEpoch == joinEpoch {
		find = s.shareGroupOrBlank
	}
	c, err := find(req.GroupID)
	if err != nil {
		return err
	}
	m, p := c.members[req.MemberID], profile{}
	resp.MemberID, resp.MemberEpoch = &req.MemberID, req.MemberEpoch
	switch {
	case m == nil && req.MemberEpoch != joinEpoch:
		return kerr.UnknownMemberID
	case m == nil:
	case req.MemberEpoch == leaveEpoch:
		return c.remove("a member left", m)
	case req.MemberEpoch != joinEpoch && req.MemberEpoch != m.epoch && req.MemberEpoch != m.previousEpoch:
		return protocol.Errorf(kerr.FencedMemberEpoch, "the member sent epoch %d but is at epoch %d; it must rejoin", req.MemberEpoch, m.epoch)
	default:
		p = m.profile
	}
	p.client, p.rackID = client, cmp.Or(textOf(req.RackID), p.rackID)
	if req.SubscribedTopicNames != nil {
		p.topics = sortedSet(req.SubscribedTopicNames)
	}
	if m, err = c.enroll(m, req.MemberID, &p); err != nil {
		return err
	}
	c = s.groups[req.GroupID].consumer // a new group exists only from its first record
	c.keepAlive(m)
	if err := c.updateTarget(false); err != nil {
		return err
	}
	before, missedReply := m.assigned, req.MemberEpoch != m.epoch
	if m.epoch != c.targetEpoch {
		if err := c.storeHolding(m, &holding{epoch: c.targetEpoch, previousEpoch: m.epoch, assigned: m.target}); err != nil {
			return err
		}
	}
	resp.MemberEpoch, resp.HeartbeatIntervalMillis = m.epoch, int32(c.heartbeatInterval(m).Milliseconds())
	if req.SubscribedTopicNames != nil || missedReply || !m.assigned.equal(before) {
		resp.Assignment = new(kmsg.ShareGroupHeartbeatResponseAssignment)
		for topic, slots := range m.assigned.byTopic() {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: topic, Partitions: slots.indexes()})
		}
	}
	return nil
}
