package main

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// loneMember is the only member of a group. join returns once it owns the whole topic.
type loneMember interface {
	join() error
	heartbeat() error
	commitAt(offset int64) error
	leave() error
}

// loner is what lone members of both protocols have. It shares its connection with others.
type loner struct {
	*committer
	topic *topic
	group string
	id    string
	epoch int32
}

func (m *loner) commitAt(offset int64) error {
	m.request.MemberID, m.request.Generation = m.id, m.epoch
	return m.commit(m.group, offset)
}

// exchange makes a call whose reply has its error at code.
func (m *loner) exchange(request kmsg.Request, response kmsg.Response, code *int16) error {
	if err := m.call(request, response); err != nil {
		return err
	}
	return kerr.ErrorForCode(*code)
}

type classicLoner struct{ loner }

func (m *classicLoner) join() error {
	request, joined := newJoin(m.group, m.topic.name), &kmsg.JoinGroupResponse{}
	request.SessionTimeoutMillis = adminTimeoutMs
	err := m.exchange(request, joined, &joined.ErrorCode)
	if errors.Is(err, kerr.MemberIDRequired) {
		request.MemberID = joined.MemberID
		err = m.exchange(request, joined, &joined.ErrorCode)
	}
	if err != nil {
		return err
	}
	m.id, m.epoch = joined.MemberID, joined.Generation
	sync, synced := newSync(m.group, m.topic, joined), &kmsg.SyncGroupResponse{}
	if err := m.exchange(sync, synced, &synced.ErrorCode); err != nil {
		return err
	}
	if len(sync.GroupAssignment) != 1 || !bytes.Equal(synced.MemberAssignment, sync.GroupAssignment[0].MemberAssignment) {
		return errors.New("the assignment is not the one that the member made")
	}
	return nil
}

func (m *classicLoner) heartbeat() error {
	var beat kmsg.HeartbeatResponse
	return m.exchange(&kmsg.HeartbeatRequest{Version: 4, Group: m.group, Generation: m.epoch, MemberID: m.id}, &beat, &beat.ErrorCode)
}

func (m *classicLoner) leave() error {
	var left kmsg.LeaveGroupResponse
	err := m.exchange(&kmsg.LeaveGroupRequest{Version: 5, Group: m.group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}}, &left, &left.ErrorCode)
	return cmp.Or(err, allSucceeded(left.Members, 1, func(m *kmsg.LeaveGroupResponseMember) int16 { return m.ErrorCode }))
}

type consumerLoner struct {
	loner
	owned int
}

func (m *consumerLoner) send(request *kmsg.ConsumerGroupHeartbeatRequest) error {
	request.Version, request.Group, request.MemberID = 1, m.group, "the-only-member"
	var beat kmsg.ConsumerGroupHeartbeatResponse
	if err := m.exchange(request, &beat, &beat.ErrorCode); err != nil {
		return err
	}
	if m.id, m.epoch = request.MemberID, beat.MemberEpoch; beat.Assignment != nil && len(beat.Assignment.Topics) == 1 {
		m.owned = len(beat.Assignment.Topics[0].Partitions)
	}
	return nil
}

func (m *consumerLoner) join() error {
	err := m.send(&kmsg.ConsumerGroupHeartbeatRequest{
		RebalanceTimeoutMillis: memberTimeoutMs, SubscribedTopicNames: []string{m.topic.name}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	})
	for start := time.Now(); err == nil && m.owned != m.topic.partitions; err = m.heartbeat() {
		if time.Since(start) > harness.Patience {
			return errors.New("the member was not given the topic")
		}
		time.Sleep(time.Millisecond)
	}
	return err
}

func (m *consumerLoner) heartbeat() error {
	return m.send(&kmsg.ConsumerGroupHeartbeatRequest{MemberEpoch: m.epoch, RebalanceTimeoutMillis: -1})
}

func (m *consumerLoner) leave() error {
	return m.send(&kmsg.ConsumerGroupHeartbeatRequest{MemberEpoch: -1, RebalanceTimeoutMillis: -1})
}
