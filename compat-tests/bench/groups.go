package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	groupSize = 200
	// Members beat far faster than real ones, whose intervals of seconds would be all that was measured.
	memberHeartbeat = 20 * time.Millisecond
	memberTimeoutMs = 30_000
)

// groups times members that all join at once, until each owns its one partition.
func (b *bench) groups() error {
	measure := func(protocol string, run func(*member) error) error {
		return b.onWarmNode("200 members settle, "+protocol, seconds, groupSize, func(t *topic) (float64, error) { return settleGroup(t, run) })
	}
	return errors.Join(measure("classic protocol", (*member).runClassic), measure("consumer protocol", (*member).runConsumer))
}

// group knows what every member owns.
type group struct {
	topic   *topic
	mu      sync.Mutex
	owned   [groupSize][]int32
	settled func()
}

type member struct {
	*wire
	*group
	index int
}

func settleGroup(t *topic, run func(*member) error) (float64, error) {
	if err := t.awaitCoordinators(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	var start time.Time
	var elapsed time.Duration
	g := &group{topic: t, settled: sync.OnceFunc(func() { elapsed = time.Since(start); cancel() })}
	members := make([]*member, groupSize)
	for i := range members {
		conn, err := dial(t.on.Nodes[0].Addr)
		if err != nil {
			return 0, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() }) // This is what ends the member.
		members[i] = &member{wire: conn, group: g, index: i}
		// A first reply shows that the broker has accepted the connection.
		if err := conn.call(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}, &kmsg.MetadataResponse{}); err != nil {
			return 0, err
		}
	}
	start = time.Now()
	err := harness.InParallel(groupSize, func(i int) error {
		defer cancel()
		if err := run(members[i]); ctx.Err() == nil {
			return err
		}
		return nil
	})
	if err == nil && elapsed == 0 {
		err = fmt.Errorf("the group did not settle in %v", harness.Patience)
	}
	return elapsed.Seconds(), err
}

func (m *member) own(partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owned[m.index] = partitions
	var taken [groupSize]bool
	for _, owned := range m.owned {
		if len(owned) != 1 || taken[owned[0]] {
			return
		}
		taken[owned[0]] = true
	}
	m.settled()
}

func newJoin(group, topic string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{topic}}
	return &kmsg.JoinGroupRequest{
		Version: 9, Group: group, SessionTimeoutMillis: memberTimeoutMs, RebalanceTimeoutMillis: memberTimeoutMs, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "roundrobin", Metadata: subscription.AppendTo(nil)}},
	}
}

// newSync deals the topic's partitions round, if it is the leader's.
func newSync(group string, t *topic, joined *kmsg.JoinGroupResponse) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Version: 5, Group: group, Generation: joined.Generation, MemberID: joined.MemberID, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
	}
	for i, peer := range joined.Members { // Only the leader is told of them.
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: t.name}
		for partition := i; partition < t.partitions; partition += len(joined.Members) {
			share.Partitions = append(share.Partitions, int32(partition))
		}
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: peer.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return request
}

// runClassic is an eager member. It returns only with an error.
func (m *member) runClassic() error {
	join := newJoin(m.topic.name, m.topic.name)
	for {
		var joined kmsg.JoinGroupResponse
		if err := m.call(join, &joined); err != nil {
			return err
		}
		join.MemberID = joined.MemberID
		err := kerr.ErrorForCode(joined.ErrorCode)
		if err == nil {
			err = m.liveGeneration(&joined)
		}
		if !errors.Is(err, kerr.MemberIDRequired) && !errors.Is(err, kerr.RebalanceInProgress) {
			return err
		}
	}
}

// liveGeneration takes an assignment and holds it until a heartbeat fails.
func (m *member) liveGeneration(joined *kmsg.JoinGroupResponse) error {
	var synced kmsg.SyncGroupResponse
	if err := m.call(newSync(m.topic.name, m.topic, joined), &synced); err != nil || synced.ErrorCode != 0 {
		return errors.Join(err, kerr.ErrorForCode(synced.ErrorCode))
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(synced.MemberAssignment); err != nil || len(assignment.Topics) != 1 {
		return errors.Join(errors.New("the assignment is not the one that the leader made"), err)
	}
	m.own(assignment.Topics[0].Partitions)
	defer m.own(nil)
	for {
		time.Sleep(memberHeartbeat)
		var beat kmsg.HeartbeatResponse
		err := m.call(&kmsg.HeartbeatRequest{Version: 4, Group: m.topic.name, Generation: joined.Generation, MemberID: joined.MemberID}, &beat)
		if err != nil || beat.ErrorCode != 0 {
			return errors.Join(err, kerr.ErrorForCode(beat.ErrorCode))
		}
	}
}

// runConsumer is a member under KIP-848. It returns only with an error.
func (m *member) runConsumer() error {
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: m.topic.name, MemberID: fmt.Sprint("member-", m.index), RebalanceTimeoutMillis: memberTimeoutMs,
		SubscribedTopicNames: []string{m.topic.name}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	var owned []int32
	for {
		var beat kmsg.ConsumerGroupHeartbeatResponse
		if err := m.call(request, &beat); err != nil || beat.ErrorCode != 0 {
			return errors.Join(err, kerr.ErrorForCode(beat.ErrorCode))
		}
		request.MemberEpoch, request.RebalanceTimeoutMillis, request.SubscribedTopicNames, request.Topics = beat.MemberEpoch, -1, nil, nil
		assigned := owned
		if beat.Assignment != nil {
			assigned = nil
			for _, t := range beat.Assignment.Topics {
				assigned = append(assigned, t.Partitions...)
			}
			slices.Sort(assigned)
		}
		if slices.Equal(assigned, owned) {
			time.Sleep(memberHeartbeat)
			continue
		}
		owned = assigned
		m.own(owned)
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: m.topic.id, Partitions: owned}}
	}
}
