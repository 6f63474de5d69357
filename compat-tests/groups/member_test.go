// Package groups tests the consumer group protocol (KIP-848), migration between protocols, and the deletion of
// groups and offsets.
package groups

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// group is a new group and a topic of four partitions for it to read.
type group struct {
	t       *testing.T
	cluster *h.Cluster
	conn    *h.Conn
	id      string
	topic   string
	topicID [16]byte
}

func newGroup(t *testing.T) *group {
	t.Parallel()
	return newGroupOn(t, h.Shared(t, 1))
}

func newGroupOn(t *testing.T, cluster *h.Cluster) *group {
	g := &group{t: t, cluster: cluster, id: h.Name(t)}
	g.topic = g.cluster.CreateTopic(t, 4)
	g.topicID = g.cluster.Metadata(t, g.topic).Topics[0].TopicID
	_, addr := g.cluster.Coordinator(t, g.id)
	g.conn = h.Connect(t, addr)
	return g
}

// member speaks ConsumerGroupHeartbeat by hand. It sends every field.
type member struct {
	*group
	request kmsg.ConsumerGroupHeartbeatRequest
	epoch   int32
	owned   []int32
}

// member takes an empty instance ID for a dynamic member.
func (g *group) member(id, instanceID string) *member {
	m := &member{group: g, request: kmsg.ConsumerGroupHeartbeatRequest{
		Group: g.id, MemberID: id, RebalanceTimeoutMillis: 300_000, SubscribedTopicNames: []string{g.topic}, ServerAssignor: new("range"),
	}}
	if instanceID != "" {
		m.request.InstanceID = &instanceID
	}
	return m
}

// send heartbeats without acting on the answer, as if it were lost.
func (m *member) send(want *kerr.Error) *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	request := m.request
	request.MemberEpoch, request.Topics = m.epoch, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	if len(m.owned) > 0 {
		request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: m.topicID, Partitions: m.owned})
	}
	reply := h.Do(m.t, m.conn, 1, &request)
	h.RequireCode(m.t, want, reply.ErrorCode)
	return reply
}

func (m *member) assignedBy(reply *kmsg.ConsumerGroupHeartbeatResponse) (partitions []int32) {
	require.NotNil(m.t, reply.Assignment, "a full heartbeat is always sent the assignment")
	for _, topic := range reply.Assignment.Topics {
		partitions = append(partitions, topic.Partitions...)
	}
	slices.Sort(partitions)
	return partitions
}

// beat heartbeats and takes up the assignment, which it returns.
func (m *member) beat() []int32 {
	m.t.Helper()
	reply := m.send(nil)
	m.epoch, m.owned = reply.MemberEpoch, m.assignedBy(reply)
	return m.owned
}

// await heartbeats until the member is told to own exactly these. Kafka may put off computing an assignment.
func (m *member) await(partitions ...int32) {
	m.t.Helper()
	h.Until(m.t, fmt.Sprint("an assignment of ", partitions), func() bool { return slices.Equal(m.beat(), partitions) })
}

func (m *member) leave(epoch int32) {
	m.t.Helper()
	m.epoch, m.owned = epoch, nil
	require.Equal(m.t, epoch, m.send(nil).MemberEpoch)
}

// share has a member that owns everything hand partitions 2 and 3 to a newcomer.
func (m *member) share(newcomer *member) {
	m.t.Helper()
	require.Empty(m.t, newcomer.beat())
	m.await(0, 1)
	m.beat()
	newcomer.await(2, 3)
}

func (g *group) commit(memberID string, epoch int32, topic string, partition int32) int16 {
	request := kmsg.NewOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = g.id, memberID, epoch
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: 1, LeaderEpoch: -1}}}}
	return h.Do(g.t, g.conn, 9, &request).Topics[0].Partitions[0].ErrorCode
}

// committedTopics lists the topics for which the group has offsets.
func (g *group) committedTopics() (topics []string) {
	reply := h.Do(g.t, g.conn, 7, &kmsg.OffsetFetchRequest{Group: g.id})
	h.RequireCode(g.t, nil, reply.ErrorCode)
	for _, topic := range reply.Topics {
		topics = append(topics, topic.Topic)
	}
	return topics
}

func (g *group) describe() kmsg.ConsumerGroupDescribeResponseGroup {
	return h.Do(g.t, g.conn, 1, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.id}, IncludeAuthorizedOperations: true}).Groups[0]
}
