package simulator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

type topic struct {
	name       string
	partitions int32
	policy     history.Policy
	settings   map[string]string
}

const (
	keptTopic      = "kept"
	expiringTopic  = "expiring"
	compactedTopic = "compacted"
	// transientTopic is deleted and created again, in the runs that have it.
	transientTopic = "transient"
)

var topics = []topic{
	{keptTopic, 2, history.Keep, nil},
	{expiringTopic, 1, history.Expire, map[string]string{"retention.bytes": "20000", "retention.ms": "3000"}},
	{compactedTopic, 1, history.Compact, map[string]string{"cleanup.policy": "compact"}},
	{transientTopic, 1, history.Keep, nil},
	{protocol.OffsetsTopic, 1, history.Opaque, map[string]string{"cleanup.policy": "compact"}},
	{protocol.TransactionsTopic, 1, history.Opaque, map[string]string{"cleanup.policy": "compact"}},
}

func topicNamed(name string) topic {
	return topics[slices.IndexFunc(topics, func(t topic) bool { return t.name == name })]
}

// partition is one life of a partition.
type partition struct {
	id      protocol.PartitionID
	name    protocol.TopicPartition
	label   string // its name in the history
	policy  history.Policy
	deleted bool
	// committed is the highest high watermark that any replica has had.
	committed int64
	// movesSent are the reassignments that have had no answer yet.
	movesSent []*controller.Reassignment
}

func (p *partition) String() string { return p.label }

// catalog follows the metadata store, with no delay.
type catalog struct {
	partitions []*partition // that exist
	writable   []*partition // those of them that clients produce to
	lives      []*partition // all that have ever existed
}

func (s *simulation) followTopics(before, image *metadata.Image) {
	for old, created := range image.ChangedTopics(before) {
		if created == nil {
			gone := func(p *partition) bool {
				p.deleted = p.id.Topic == old.ID
				return p.deleted
			}
			// Tasks that are waiting may be in the middle of these lists.
			s.partitions, s.writable = slices.DeleteFunc(slices.Clone(s.partitions), gone), slices.DeleteFunc(slices.Clone(s.writable), gone)
			s.counts["topic deleted"]++
		} else if old == nil {
			for index := range int32(len(created.Partitions)) {
				s.addPartition(created, index)
			}
		}
	}
}

func (s *simulation) addPartition(of *metadata.Topic, index int32) {
	p := &partition{id: protocol.PartitionID{Topic: of.ID, Index: index}, name: protocol.TopicPartition{Topic: of.Name, Index: index}, policy: topicNamed(of.Name).policy}
	if p.label = p.name.String(); of.Name == transientTopic {
		p.label = fmt.Sprintf("%s#%d", p.name, s.counts["topic deleted"])
	}
	s.history.Add(p.label, p.policy)
	s.partitions, s.lives = append(s.partitions, p), append(s.lives, p)
	if p.policy != history.Opaque {
		s.writable = append(s.writable, p)
	}
	if s.faulty {
		s.counts["topic created again"]++
		s.startProducer(p)
	}
}

// partitionNamed returns the partition's present life, or nil.
func (s *simulation) partitionNamed(topic string, index int32) *partition {
	for _, p := range s.partitions {
		if p.name == (protocol.TopicPartition{Topic: topic, Index: index}) {
			return p
		}
	}
	return nil
}

func (s *simulation) partitionByID(topic protocol.TopicID, index int32) *partition {
	id := protocol.PartitionID{Topic: topic, Index: index}
	return s.lives[slices.IndexFunc(s.lives, func(p *partition) bool { return p.id == id })]
}

func createTopics(t *task) {
	for _, topic := range topics {
		if topic.name != transientTopic || t.shape.transientTopic {
			t.fail(topic.create(t))
		}
	}
}

func (topic topic) create(t *task) error {
	// A segment must have room for the largest batch.
	segmentBytes := t.shape.segmentBytes
	if topic.policy != history.Opaque {
		segmentBytes += maxBatchRecords * t.shape.largestValue
	}
	settings := map[string]string{"internal.segment.bytes": strconv.Itoa(segmentBytes), "min.insync.replicas": strconv.Itoa(t.shape.minISR)}
	maps.Copy(settings, topic.settings)
	spec := controller.NewTopic{Name: topic.name, Partitions: topic.partitions, ReplicationFactor: int16(t.shape.replicas), Configs: settings}
	return administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
		created, err := c.CreateTopics(ctx, []controller.NewTopic{spec}, false)
		if err != nil {
			return nil, err
		}
		return nil, created[0].Err
	})
}

func recreateTopic(t *task, _ *process) {
	if p := t.partitionNamed(transientTopic, 0); p != nil {
		t.notef("delete %s: %v", p, administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
			return c.DeleteTopics(ctx, []protocol.TopicID{p.id.Topic})
		}))
	}
	if t.chance(0.5) {
		t.backOff()
	}
	t.notef("create %s: %v", transientTopic, topicNamed(transientTopic).create(t))
}
