package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// scenario drives a machine by hand. Each step is written to a store and read back, so whatever a
// test sees has been through the encoding.
type scenario struct {
	t       testing.TB
	cfg     *config.Broker
	store   *metadata.MemoryStore
	image   *metadata.Image
	machine *machine
	now     time.Time
	lastID  int
	plan    metadata.Plan // of the latest step
}

func testConfig(t testing.TB, settings ...string) *config.Broker {
	t.Helper()
	cfg, err := config.FromMap(pairs(settings))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func pairs(settings []string) map[string]string {
	values := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	return values
}

// newScenario registers one broker, counting from 1, for each rack.
func newScenario(t testing.TB, racks ...string) *scenario {
	s := &scenario{t: t, cfg: testConfig(t), store: metadata.NewMemoryStore(), image: metadata.Empty(), now: time.Unix(1_800_000_000, 0)}
	s.newController()
	for i, rack := range racks {
		s.start(int32(i+1), func(r *registration) { r.Broker.Rack = rack })
	}
	return s
}

func threeBrokers(t testing.TB) *scenario { return newScenario(t, "", "", "") }

func (s *scenario) newController() {
	s.machine = newMachine(s.cfg, s.now)
	s.step(func(m *machine) { m.takeOver("test-cluster") })
}

func (s *scenario) step(decide func(*machine)) {
	s.t.Helper()
	s.machine.begin(s.image, s.now)
	decide(s.machine)
	next, _ := s.machine.finish()
	s.plan = next.Diff(s.image)
	s.commit(s.plan)
}

func (s *scenario) commit(plan metadata.Plan) {
	s.t.Helper()
	_, err := plan.Commit(s.t.Context(), s.store, metadata.Guard{Key: metadata.ElectionKey}, s.image.Revision)
	if err == nil {
		s.image, err = metadata.Load(s.t.Context(), s.store)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// try sends a request through the wire encoding and returns its first error.
func (s *scenario) try(req request) (rep reply, err error) {
	s.t.Helper()
	received := request{predecessorHeard: req.predecessorHeard}
	if err := decode(encode(req), &received); err != nil {
		s.t.Fatal(err)
	}
	s.step(func(m *machine) { err = decode(encode(m.handle(&received)), &rep) })
	for _, failure := range append([]*protocol.Error{rep.Err}, rep.Errs...) {
		if err == nil {
			err = fromWire(failure)
		}
	}
	return rep, err
}

func (s *scenario) do(req request) reply {
	s.t.Helper()
	rep, err := s.try(req)
	if err != nil {
		s.t.Fatal(err)
	}
	return rep
}

func (s *scenario) refuse(req request, want error) {
	s.t.Helper()
	if _, err := s.try(req); !errors.Is(err, want) {
		s.t.Fatalf("%s: got %v, want %v", encode(req)[1:], err, want)
	}
}

func (s *scenario) id() (id protocol.UUID) {
	s.lastID++
	copy(id[:], "id"+strconv.Itoa(s.lastID))
	return id
}

// registration describes a new process on the broker's previous disk.
func (s *scenario) registration(id int32, changes ...func(*registration)) request {
	broker := &metadata.Broker{ID: id, Incarnation: s.id(), DirIDs: []protocol.UUID{s.id()}, MinISR: staticMinISR(s.cfg),
		Endpoints: []metadata.Endpoint{{Listener: "PLAINTEXT", Host: "host", Port: 9000 + id}}}
	if old := s.image.Brokers[id]; old != nil {
		broker.DirIDs, broker.Rack = old.DirIDs, old.Rack
	}
	r := &registration{Node: metadata.Node{ID: id, Features: map[string]int16{"metadata": 1}}, Broker: broker}
	for _, change := range changes {
		change(r)
	}
	return request{Register: r}
}

func (s *scenario) start(id int32, changes ...func(*registration)) {
	s.t.Helper()
	s.do(s.registration(id, changes...))
}

func (s *scenario) onNewDisk(r *registration) { r.Broker.DirIDs = []protocol.UUID{s.id()} }

func lostUnsynced(r *registration) { r.LostUnsynced = true }

func (s *scenario) fence(ids ...int32)   { s.step(func(m *machine) { m.setFenced(ids, true) }) }
func (s *scenario) unfence(ids ...int32) { s.step(func(m *machine) { m.setFenced(ids, false) }) }

func (s *scenario) member(id int32) Member { return Member{id, s.image.Brokers[id].Epoch} }

func (s *scenario) spec(name string, partitions int32, factor int16, configs ...string) topicSpec {
	return topicSpec{ID: s.id(), NewTopic: NewTopic{Name: name, Partitions: partitions, ReplicationFactor: factor, Configs: pairs(configs)}}
}

func create(specs ...topicSpec) request { return request{CreateTopics: specs} }

// place creates the topic t with one partition, which the methods below are about.
func (s *scenario) place(replicas []int32, configs ...string) *scenario {
	s.t.Helper()
	spec := s.spec("t", none, none, configs...)
	spec.Assignments = []Assignment{{0, replicas}}
	s.do(create(spec))
	return s
}

var t0 = protocol.TopicPartition{Topic: "t"}

func ids(list ...int32) []int32 { return list }

func (s *scenario) partitionID() protocol.PartitionID {
	return protocol.PartitionID{Topic: s.image.Topic("t").ID}
}

func (s *scenario) partition() *metadata.Partition { return s.image.Topic("t").Partitions[0] }

// expect compares the fields that want names, such as "leader=1 isr=1,2 elr=".
func (s *scenario) expect(want string) {
	s.t.Helper()
	p := s.partition()
	got := map[string]string{}
	for name, list := range map[string][]int32{
		"leader": {p.Leader}, "epoch": {p.LeaderEpoch}, "min": {p.MinISR}, "replicas": p.Replicas, "adding": p.Adding, "removing": p.Removing,
		"isr": slices.Sorted(slices.Values(p.ISR)), "elr": slices.Sorted(slices.Values(p.ELR)), "offline": p.Offline,
	} {
		got[name] = strings.ReplaceAll(strings.Trim(fmt.Sprint(list), "[]"), " ", ",")
	}
	for name, value := range pairs(strings.Fields(want)) {
		if actual, ok := got[name]; !ok || actual != value {
			s.t.Fatalf("want %s, got %v", want, got)
		}
	}
	if p.Leader != none && p.LeaderBrokerEpoch != s.image.Brokers[p.Leader].Epoch {
		s.t.Fatalf("the partition names broker epoch %d, which is not the leader's", p.LeaderBrokerEpoch)
	}
}

func (s *scenario) proposal(isr ...int32) request {
	p := s.partition()
	change := ISRChange{Partition: s.partitionID(), LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, id := range isr {
		change.ISR = append(change.ISR, s.member(id))
	}
	return request{AlterISR: &isrChanges{s.member(p.Leader), []ISRChange{change}}}
}

func (s *scenario) setISR(isr ...int32) {
	s.t.Helper()
	s.do(s.proposal(isr...))
}

func (s *scenario) logEnd(broker, epoch int32, end int64) request {
	return request{LogEnds: &logEndsReport{s.member(broker), []inspectedLog{{LogEnd{s.partitionID(), true, epoch, end, 0}, s.partition().LeaderEpoch}}}}
}

func (s *scenario) expectAsked(brokers ...int32) {
	s.t.Helper()
	if got := slices.Sorted(maps.Keys(s.machine.inspections())); !slices.Equal(got, brokers) {
		s.t.Fatalf("brokers %v are asked for their log ends, want %v", got, brokers)
	}
}

func setConfig(scope config.Scope, resource, name, value string) request {
	return request{AlterConfigs: []ConfigChange{{Scope: scope, Name: resource, Changes: []config.Change{{Name: name, Op: config.OpSet, Value: &value}}}}}
}

func move(replicas ...int32) request {
	return request{Reassign: []Reassignment{{Partition: t0, Replicas: replicas}}}
}
