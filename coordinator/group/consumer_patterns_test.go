package group

import (
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
)

func TestAPatternMatchesWhatOneMemberMayDescribe(t *testing.T) {
	s := newScenario(t, "authorizer.class.name=StandardAuthorizer")
	s.setTopic("u-1", 1)
	s.setTopic("u-2", 2)
	authorizer, acls := acl.New(false), metadata.Empty()
	grant := func(user, topic string) {
		change := acl.Binding{
			Pattern:   acl.Pattern{Resource: acl.Topic(topic), Kind: kmsg.ACLResourcePatternTypeLiteral},
			Principal: "User:" + user, Host: "*", Operation: acl.Read, Permission: kmsg.ACLPermissionTypeAllow,
		}.Add(acls)
		draft := acls.Edit()
		draft.SetRecord(change.Kind, change.Name, change.New)
		acls = draft.Done()
		s.want(authorizer.SetImage(acls), nil)
	}
	epochs := map[string]int32{}
	// beat returns the group's epoch and how many partitions its members are meant to have.
	beat := func(user string) [2]int {
		view := authorizer.View(acl.Subject{Principal: security.User(user), Host: netip.IPv6Loopback()}, acl.Describe)
		req := s.consumer(user).req
		req.MemberEpoch, req.SubscribedTopicNames, req.SubscribedTopicRegex = epochs[user], nil, new("u-.*")
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		if user == "reader" {
			req.SubscribedTopicNames, req.SubscribedTopicRegex = []string{}, nil
		}
		resp := ask(s, func(req *kmsg.ConsumerGroupHeartbeatRequest, done func(*kmsg.ConsumerGroupHeartbeatResponse)) {
			s.c.ConsumerHeartbeatWithin(view, Client{}, req, done)
		}, &req)
		s.wantCode(resp.ErrorCode, nil)
		epochs[user] = resp.MemberEpoch
		group, partitions := ask(s, s.c.DescribeConsumerGroups, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{testGroup}}).Groups[0], 0
		for _, m := range group.Members {
			for _, topic := range m.TargetAssignment.TopicPartitions {
				partitions += len(topic.Partitions)
			}
		}
		return [2]int{int(group.Epoch), partitions}
	}
	grant("a", "u-1")
	grant("b", "u-2")
	s.want(beat("a")[1], 1)
	beat("reader")
	settled := beat("b")
	s.want([]any{settled[1], beat("a"), beat("b")}, []any{1, settled, settled})

	s.failOver()
	s.want([]any{beat("reader"), beat("a"), beat("b")}, []any{settled, settled, settled})

	grant("a", "u-2")
	s.want(beat("b")[1], 3)
}
