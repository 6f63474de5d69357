package simulator

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
	"github.com/weirmq/weir/storage"
)

// shape is what a seed fixes for its whole run. Runs that differ widely find more than runs that
// each mix everything.
type shape struct {
	nodes, replicas, minISR int
	dirs                    string
	sync, followerReads     bool
	slowCheckpoints         bool
	segmentBytes            int
	largestValue            int
	latency, syncLatency    time.Duration
	skew                    time.Duration
	thinkTime, faultGap     time.Duration
}

func (s *simulation) chooseShape(nodes int) shape {
	const ms = time.Millisecond
	h := shape{
		nodes: nodes, replicas: min(nodes, 3), minISR: min(nodes, pick(s, 1, 2, 2, 2)),
		dirs: pick(s, "/a", "/a,/b"), sync: !s.chance(0.15), followerReads: s.chance(0.25),
		segmentBytes: pick(s, 1<<10, 4<<10, 32<<10), largestValue: pick(s, 20, 300, 6000),
		latency: pick(s, ms, 5*ms, 20*ms), syncLatency: pick(s, ms, 10*ms, 60*ms), skew: pick(s, 0, time.Second, 10*time.Minute),
		thinkTime: pick(s, 60*ms, 200*ms, 800*ms), faultGap: pick(s, 400*ms, 1500*ms, 3000*ms),
	}
	h.slowCheckpoints = h.largestValue < 1000 && s.chance(0.4)
	return h
}

func (h shape) limits() storage.Limits {
	limits := storage.SmallLimits()
	if h.slowCheckpoints {
		limits.JournalBytes = slowJournalBytes
	}
	return limits
}

// harshestStop is the worst end of a process after which nothing may be missing.
func (h shape) harshestStop() ending {
	if h.sync {
		return powerCut
	}
	return killed
}

// config shortens every period, so that seconds see what takes a real cluster days.
func (s *simulation) config(node int32) *config.Broker {
	settings := map[string]string{
		"node.id": strconv.Itoa(int(node)), "log.dirs": s.shape.dirs, "log.sync": strconv.FormatBool(s.shape.sync),
		"broker.session.timeout.ms": "800", "log.dir.failure.timeout.ms": "700",
		"replica.lag.time.max.ms": "600", "replica.fetch.wait.max.ms": "200", "replica.fetch.backoff.ms": "200",
		"replica.socket.timeout.ms": "1000", "replica.fetch.max.bytes": pick(s, "200", "4000", "1000000"),
		"log.retention.check.interval.ms": "500", "log.cleaner.delete.retention.ms": "500", "log.cleaner.min.cleanable.ratio": "0.2",
		"offsets.commit.timeout.ms": "1000",
	}
	if s.shape.followerReads {
		settings["replica.selector.class"] = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
	}
	cfg, err := config.FromMap(settings)
	if err != nil {
		panic(err)
	}
	return cfg
}

type topic struct {
	name       string
	partitions int32
	policy     history.Policy
	settings   map[string]string
}

var topics = []topic{
	{"kept", 2, history.Keep, nil},
	{"expiring", 1, history.Expire, map[string]string{"retention.bytes": "20000", "retention.ms": "3000"}},
	{"compacted", 1, history.Compact, map[string]string{"cleanup.policy": "compact"}},
	{protocol.OffsetsTopic, 1, history.Opaque, map[string]string{"cleanup.policy": "compact"}},
	{protocol.TransactionsTopic, 1, history.Opaque, map[string]string{"cleanup.policy": "compact"}},
}

type partition struct {
	id     protocol.PartitionID
	name   protocol.TopicPartition
	policy history.Policy
	// committed is the highest high watermark that any replica has had.
	committed int64
}

func (p *partition) String() string { return p.name.String() }

func (s *simulation) planPartitions() {
	policies := map[string]history.Policy{}
	for _, topic := range topics {
		id := s.newID()
		for index := range topic.partitions {
			p := &partition{id: protocol.PartitionID{Topic: id, Index: index}, name: protocol.TopicPartition{Topic: topic.name, Index: index}, policy: topic.policy}
			s.partitions, policies[p.String()] = append(s.partitions, p), p.policy
		}
	}
	s.history = history.New(policies)
}

func (s *simulation) partitionsWith(policies ...history.Policy) (found []*partition) {
	for _, policy := range policies {
		for _, p := range s.partitions {
			if p.policy == policy {
				found = append(found, p)
			}
		}
	}
	return found
}

func (s *simulation) partitionNamed(topic string, index int32) *partition {
	for _, p := range s.partitions {
		if p.name == (protocol.TopicPartition{Topic: topic, Index: index}) {
			return p
		}
	}
	return nil
}

func createTopics(t *task) {
	for _, topic := range topics {
		// A segment must have room for the largest batch.
		segmentBytes := t.shape.segmentBytes
		if topic.policy != history.Opaque {
			segmentBytes += maxBatchRecords * t.shape.largestValue
		}
		settings := map[string]string{"internal.segment.bytes": strconv.Itoa(segmentBytes), "min.insync.replicas": strconv.Itoa(t.shape.minISR)}
		maps.Copy(settings, topic.settings)
		spec := controller.NewTopic{Name: topic.name, Partitions: topic.partitions, ReplicationFactor: int16(t.shape.replicas), Configs: settings}
		t.fail(decide(t, func(c *controller.Stepper) error {
			return c.CreateTopic(spec, t.partitionNamed(topic.name, 0).id.Topic)
		}))
	}
}

func (s *simulation) partitionByID(topic protocol.TopicID, index int32) *partition {
	id := protocol.PartitionID{Topic: topic, Index: index}
	return s.partitions[slices.IndexFunc(s.partitions, func(p *partition) bool { return p.id == id })]
}
