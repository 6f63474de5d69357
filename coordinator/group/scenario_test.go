package group

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator/coordinatortest"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

const (
	testGroup        = "g"
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 60 * time.Second
	retention        = 7 * 24 * time.Hour
	sweepInterval    = 10 * time.Minute
)

// failer is what a scenario needs of testing.TB and rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// scenario is a coordinator with one shard, a topic "t" of four partitions, and a clock moved by hand.
type scenario struct {
	*coordinatortest.Harness[*Shard]
	t     failer
	c     *Coordinator
	image *metadata.Image
	ids   uint64
}

// newScenario takes settings as name=value.
func newScenario(t failer, settings ...string) *scenario {
	values := map[string]string{"group.initial.rebalance.delay.ms": "0"}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	cfg, err := config.FromMap(values)
	if err != nil {
		t.Fatalf("%v", err)
	}
	s := &scenario{t: t, image: metadata.Empty()}
	s.Harness = &coordinatortest.Harness[*Shard]{Log: coordinatortest.NewLog(), Now: time.UnixMilli(1_700_000_000_000)}
	s.c = New(Options{Logger: zap.NewNop(), Now: func() time.Time { return s.Now }, Config: func() *config.Broker { return cfg }, NewID: s.newID})
	s.Runtime = s.c.Runtime()
	s.setTopic(protocol.OffsetsTopic, 1)
	s.setTopic("t", 4)
	s.Reload()
	return s
}

func (s *scenario) newID() (id protocol.UUID) {
	s.ids++
	binary.BigEndian.PutUint64(id[8:], s.ids)
	return id
}

func (s *scenario) edit(change func(*metadata.Draft)) {
	draft := s.image.Edit()
	change(draft)
	s.image = draft.Done()
	s.c.SetImage(s.image)
	s.Commit()
}

// setTopic creates a topic or changes its size.
func (s *scenario) setTopic(name string, partitions int) {
	topic := metadata.Topic{Name: name, ID: s.newID(), Partitions: make([]*metadata.Partition, partitions)}
	if old := s.image.Topic(name); old != nil {
		topic.ID = old.ID
	}
	s.edit(func(d *metadata.Draft) { d.SetTopic(topic) })
}

func (s *scenario) deleteTopic(name string) {
	s.edit(func(d *metadata.Draft) { d.DeleteTopic(s.image.Topic(name).ID) })
}

// held is an answer that may not have come yet.
type held[R any] struct{ resp *R }

// start makes a call and commits what it wrote.
func start[Q, R any](s *scenario, method func(*Q, func(*R)), req *Q) *held[R] {
	answer := new(held[R])
	method(req, func(resp *R) {
		if answer.resp != nil {
			s.t.Fatalf("%T was answered twice", req)
		}
		answer.resp = resp
	})
	s.Commit()
	return answer
}

func (h *held[R]) get(s *scenario) *R {
	s.t.Helper()
	if h.resp == nil {
		s.t.Fatalf("no %T yet", h.resp)
	}
	return h.resp
}

func (h *held[R]) wantHeld(s *scenario) {
	s.t.Helper()
	if h.resp != nil {
		s.t.Fatalf("answered too early: %+v", h.resp)
	}
}

func ask[Q, R any](s *scenario, method func(*Q, func(*R)), req *Q) *R {
	s.t.Helper()
	return start(s, method, req).afterLull(s).get(s)
}

// afterLull lets time pass for an answer that waits for more newcomers.
func (h *held[R]) afterLull(s *scenario) *held[R] {
	for waited := time.Duration(0); h.resp == nil && waited < longestLull; waited += lullPerNewcomer {
		s.Advance(lullPerNewcomer)
	}
	return h
}

// wantCode takes nil for success.
func (s *scenario) wantCode(got int16, want *kerr.Error) {
	s.t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		s.t.Fatalf("got %v, want %v", kerr.ErrorForCode(got), want)
	}
}

// want compares printed forms.
func (s *scenario) want(got, want any) {
	s.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Fatalf("got  %v\nwant %v", got, want)
	}
}

// listing returns "type state" of the test group, or "absent".
func (s *scenario) listing() string {
	for _, g := range ask(s, s.c.ListGroups, &kmsg.ListGroupsRequest{}).Groups {
		if g.Group == testGroup {
			return g.GroupType + " " + g.GroupState
		}
	}
	return "absent"
}

func (s *scenario) commitRequest(memberID string, generation int32, topic string, partition int32, offset int64) *CommitRequest {
	return &CommitRequest{
		Version: 9, Group: testGroup, MemberID: memberID, Generation: generation, RetentionMs: -1,
		Commits: []Commit{{Topic: topic, TopicID: s.image.Topic(topic).ID, Partition: partition, Offset: offset, LeaderEpoch: -1}},
	}
}

// send returns the first partition's code.
func (s *scenario) send(req *CommitRequest) int16 {
	s.t.Helper()
	ask(s, func(req *CommitRequest, done func(*CommitRequest)) { s.c.CommitOffsets(req, func() { done(req) }) }, req)
	return protocol.CodeOf(req.Commits[0].Err)
}

// commit stores an offset for t-0.
func (s *scenario) commit(memberID string, generation int32, offset int64) int16 {
	s.t.Helper()
	return s.send(s.commitRequest(memberID, generation, "t", 0, offset))
}

func (s *scenario) commitInTransaction(producerID, offset int64) {
	s.t.Helper()
	req := s.commitRequest("", -1, "t", 0, offset)
	req.Version, req.Transaction = 5, &Transaction{ProducerID: producerID}
	s.wantCode(s.send(req), nil)
}

func (s *scenario) endTransaction(producerID int64, commit bool) {
	s.c.WriteMarker(0, protocol.MarkerBatch(producerID, 0, commit, 0, s.Now.UnixMilli()), producers.FromCoordinator, func(err error) { s.want(err, nil) })
	s.Commit()
}

func (s *scenario) startFetch(requireStable bool, topics []kmsg.OffsetFetchRequestGroupTopic) *held[kmsg.OffsetFetchResponseGroup] {
	answer := new(held[kmsg.OffsetFetchResponseGroup])
	s.c.FetchOffsets(&kmsg.OffsetFetchRequest{
		Version: 9, RequireStable: requireStable, Groups: []kmsg.OffsetFetchRequestGroup{{Group: testGroup, MemberEpoch: -1, Topics: topics}},
	}, func(groups []kmsg.OffsetFetchResponseGroup) { answer.resp = &groups[0] })
	return answer
}

func (s *scenario) fetch(requireStable bool) kmsg.OffsetFetchResponseGroupTopicPartition {
	s.t.Helper()
	resp := s.startFetch(requireStable, []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{0}}}).get(s)
	s.wantCode(resp.ErrorCode, nil)
	return resp.Topics[0].Partitions[0]
}

// offsets lists all of the group's, as topic-partition=offset.
func (s *scenario) offsets() string {
	s.t.Helper()
	var listed []string
	for _, topic := range s.startFetch(false, nil).get(s).Topics {
		for _, p := range topic.Partitions {
			listed = append(listed, fmt.Sprintf("%s-%d=%d", topic.Topic, p.Partition, p.Offset))
		}
	}
	return strings.Join(listed, " ")
}

// durableState prints everything that the log is meant to hold.
func (s *scenario) durableState() string {
	var out strings.Builder
	printOffsets := func(table offsetTable) map[string][]storedOffset {
		printed := map[string][]storedOffset{}
		for name, t := range table {
			printed[name] = t.partitions
		}
		return printed
	}
	s.want(s.Do(func(shard *Shard) error {
		s.checkIndexes(shard)
		for _, g := range sortedValues(shard.groups) {
			if !g.hasOffsets() && g.stored == nil && g.consumer == nil {
				continue
			}
			pending := map[int64]any{}
			for producerID, table := range g.pending {
				pending[producerID] = printOffsets(table)
			}
			fmt.Fprintln(&out, g.id, printOffsets(g.offsets), pending)
			if g.stored != nil {
				fmt.Fprintf(&out, "%q\n", g.stored.AppendTo(nil))
			}
			if c := g.consumer; c != nil {
				fmt.Fprintln(&out, c.epoch, c.targetEpoch, c.topicsHash, c.changedMs, c.subscribers, sortedKeys(c.patterns),
					sortedKeys(c.instances), c.classicMembers, c.classicSupport, len(c.owners))
				for _, m := range sortedValues(c.members) {
					fmt.Fprintln(&out, m.id, m.instanceID, m.rackID, m.client, m.topics, m.regex, m.assignor, m.rebalanceTimeoutMs, m.classic, m.holding, m.target)
				}
			}
		}
		return nil
	}), nil)
	return out.String()
}

// checkIndexes compares what a shard derives from its groups with the groups.
func (s *scenario) checkIndexes(shard *Shard) {
	readers, sharing := map[string]groupSet{}, groupSet{}
	for _, g := range shard.groups {
		for table := range g.tables() {
			for topic := range table {
				(&Shard{readers: readers}).addReader(g, topic)
			}
		}
		if len(g.progress) > 0 {
			sharing[g] = struct{}{}
		}
	}
	s.want([]any{shard.readers, shard.sharing, shard.sortedGroups()}, []any{readers, sharing, sortedValues(shard.groups)})
}

// failOver rebuilds the shard from its log and checks that nothing durable differs.
func (s *scenario) failOver() {
	s.t.Helper()
	before := s.durableState()
	s.Reload()
	s.want(s.durableState(), before)
}
