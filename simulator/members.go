package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

const (
	memberGroup = "members"
	// memberSessionMs is also the rebalance timeout.
	memberSessionMs = 1200
)

// groupProtocol is how a run's group shares out its partitions, if it has a group.
type groupProtocol string

const (
	noGroup       groupProtocol = ""
	classicGroup  groupProtocol = "classic"
	consumerGroup groupProtocol = "consumer"
)

var subscription = []string{keptTopic, expiringTopic, compactedTopic}

// member joins a group, commits offsets for what it owns, and at times leaves or stalls.
type member struct {
	writer
	history.Owner // the generation is 0 until it has joined
	owned         []*partition
	// inGroup says that its latest heartbeat succeeded, and was sent after the faults.
	inGroup bool
}

func (s *simulation) startMembers() {
	members, agreed := []*member{{}, {}, {}}[:2+s.random.IntN(2)], false
	for i, m := range members {
		s.startWriter(fmt.Sprint("member-", i), func(w writer) {
			for m.writer = w; !agreed; agreed = agreed || s.agree(members) {
				m.round()
			}
		})
	}
}

func (s *simulation) subscribed() []*partition {
	return slices.DeleteFunc(slices.Clone(s.writable), func(p *partition) bool { return !slices.Contains(subscription, p.name.Topic) })
}

// agree reports whether all are in one generation. Where the broker assigns, it must also have left nothing out.
func (s *simulation) agree(members []*member) bool {
	owned := 0
	for _, m := range members {
		if owned += len(m.owned); !m.inGroup || m.Generation != members[0].Generation {
			return false
		}
	}
	return s.shape.group == classicGroup || owned == len(s.subscribed())
}

func (m *member) round() {
	m.sleep(m.between(100*time.Millisecond, 700*time.Millisecond))
	if m.faulty && m.chance(0.05) {
		m.sleep(2 * memberSessionMs * time.Millisecond)
		m.commit()
	} else if !m.clients.idle && m.chance(0.3) {
		m.commit()
	}
	heartbeat, finishing := m.heartbeatClassic, m.clients.finishing
	if m.shape.group == consumerGroup {
		heartbeat = m.heartbeatConsumer
	}
	err := heartbeat(m.faulty && m.Generation > 0 && m.chance(0.05))
	m.inGroup, m.clients.busy[m.name] = finishing && err == nil, err
	if m.expectOfGroup(err); errors.Is(err, kerr.UnknownMemberID) {
		m.Member = ""
	}
	if displaced(err) {
		m.Generation, m.owned = 0, nil
	}
}

func displaced(err error) bool {
	return slices.ContainsFunc([]error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedMemberEpoch, kerr.StaleMemberEpoch},
		func(kind error) bool { return errors.Is(err, kind) })
}

func (m *member) expectOfGroup(err error) {
	if err != nil && !retriable(err) && !displaced(err) {
		m.fail(fmt.Errorf("%s: %w", m.name, err))
	}
}

func (m *member) own(generation int32, partitions []*partition) {
	if generation != m.Generation {
		m.counts["member given a generation of a "+string(m.shape.group)+" group"]++
	}
	m.Generation, m.owned = generation, partitions
	m.notef("%s is %+v and owns %v", m.name, m.Owner, partitions)
	for _, p := range partitions {
		m.history.Assigned(p.label, m.Owner)
	}
}

func (m *member) commit() {
	if len(m.owned) == 0 {
		return
	}
	c := offsetCommit{group: memberGroup, partition: pick(m.simulation, m.owned...), member: m.Owner}
	attempt := m.history.CommittingAs(c.partition.label, m.Owner)
	err := request(m.task, m.groupCoordinator(), requestTimeout, func(t *task, p *process) error { return p.excuseIfDeposed(c.serve(t, p)) })
	m.notef("%s commits for %s as %+v: %v", m.name, c.partition, m.Owner, err)
	if m.expectOfGroup(err); err == nil {
		m.history.CommittedAs(attempt)
	} else if displaced(err) {
		m.counts["commit of a former owner refused"]++
	}
}

func (s *simulation) groupCoordinator() int32 {
	return s.route(s.partitionNamed(protocol.OffsetsTopic, 0))
}

// askGroups makes one attempt, which may be held for a rebalance.
func askGroups[Q, R any](m *member, method func(*group.Coordinator, Q, func(R)), req Q, code func(R) int16) (R, error) {
	var refusal error
	resp, err := call(m.task, m.groupCoordinator(), memberSessionMs*time.Millisecond+requestTimeout, func(t *task, p *process) (R, error) {
		resp, err := result(t, func(done func(R, error)) { method(p.groups, req, func(resp R) { done(resp, nil) }) })
		refusal = p.excuseIfDeposed(kerr.ErrorForCode(code(resp)))
		return resp, err
	})
	return resp, cmp.Or(err, refusal)
}

// excuseIfDeposed lets a coordinator that has not heard of its successor miss a group that began there, as Kafka's does.
func (p *process) excuseIfDeposed(err error) error {
	if errors.Is(err, kerr.GroupIDNotFound) && p.latest().Partition(p.partitionNamed(protocol.OffsetsTopic, 0).id).Leader != p.id {
		return kerr.NotCoordinator
	}
	return err
}

func asClient[Q, R any](method func(*group.Coordinator, group.Client, Q, func(R))) func(*group.Coordinator, Q, func(R)) {
	return func(c *group.Coordinator, req Q, done func(R)) { method(c, group.Client{ID: "client"}, req, done) }
}

func (m *member) heartbeatClassic(leave bool) (err error) {
	switch {
	case leave:
		req := &kmsg.LeaveGroupRequest{Version: 2, Group: memberGroup, MemberID: m.Member}
		_, err = askGroups(m, (*group.Coordinator).Leave, req, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
	case m.Generation == 0:
		err = m.joinClassic()
	default:
		req := &kmsg.HeartbeatRequest{Version: 4, Group: memberGroup, MemberID: m.Member, Generation: m.Generation}
		_, err = askGroups(m, (*group.Coordinator).Heartbeat, req, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
	}
	return err
}

// joinClassic assigns at random if it leads. An assignment has a byte for each partition.
func (m *member) joinClassic() error {
	join := &kmsg.JoinGroupRequest{
		Version: 9, Group: memberGroup, MemberID: m.Member, SessionTimeoutMillis: memberSessionMs, RebalanceTimeoutMillis: memberSessionMs,
		ProtocolType: "simulated", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "random"}},
	}
	joined, err := askGroups(m, asClient((*group.Coordinator).Join), join, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	if errors.Is(err, kerr.MemberIDRequired) {
		m.Member = joined.MemberID
		return m.joinClassic()
	} else if err != nil {
		return err
	}
	sync := &kmsg.SyncGroupRequest{Version: 4, Group: memberGroup, MemberID: m.Member, Generation: joined.Generation}
	for _, other := range joined.Members {
		sync.GroupAssignment = append(sync.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.MemberID})
	}
	partitions := m.subscribed()
	for i := 0; i < len(partitions) && len(joined.Members) > 0; i++ {
		share := &sync.GroupAssignment[m.random.IntN(len(joined.Members))]
		share.MemberAssignment = append(share.MemberAssignment, byte(i))
	}
	synced, err := askGroups(m, (*group.Coordinator).Sync, sync, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if err != nil {
		return err
	}
	var owned []*partition
	for _, i := range synced.MemberAssignment {
		owned = append(owned, partitions[i])
	}
	m.own(joined.Generation, owned)
	return nil
}

func (m *member) heartbeatConsumer(leave bool) error {
	if m.Member == "" {
		m.Member = m.newID().String()
	}
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: memberGroup, MemberID: m.Member, MemberEpoch: m.Generation, RebalanceTimeoutMillis: memberSessionMs,
		SubscribedTopicNames: subscription, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for _, p := range m.owned {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: p.id.Topic, Partitions: []int32{p.id.Index}})
	}
	if leave {
		req.MemberEpoch = -1
	}
	resp, err := askGroups(m, asClient((*group.Coordinator).ConsumerHeartbeat), req, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
	if err != nil || leave {
		return err
	}
	var owned []*partition
	for _, topic := range resp.Assignment.Topics {
		for _, index := range topic.Partitions {
			owned = append(owned, m.partitionByID(topic.TopicID, index))
		}
	}
	m.own(resp.MemberEpoch, owned)
	return nil
}
