package controller

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// MaxTopicNameLength is Kafka's.
const MaxTopicNameLength = 249

const (
	maxPartitionsPerRequest = 10_000 // as in Kafka
	maxPartitions           = 1_000_000
)

// NewTopic asks for a topic. Either both counts are -1 and there are Assignments, or each count is
// positive or -1 for the default.
type NewTopic struct {
	Name              string
	Partitions        int32
	ReplicationFactor int16
	Assignments       []Assignment
	Configs           map[string]string
	Mirror            *metadata.Mirror `json:",omitzero"`
}

// Assignment names the replicas of one partition.
type Assignment struct {
	Index    int32
	Replicas []int32
}

// CreatedTopic is the outcome for one NewTopic.
type CreatedTopic struct {
	Err               error `json:"-"`
	ID                protocol.TopicID
	Partitions        int32
	ReplicationFactor int16
	Configs           map[string]string
}

// NewPartitions asks for a topic to grow to Count partitions. Assignments is nil, or has the
// replicas of each new one.
type NewPartitions struct {
	Topic       string
	Count       int32
	Assignments [][]int32
}

// topicSpec is a NewTopic with its defaults resolved. The client chooses the ID, which is how a
// repeated request is told from a second one.
type topicSpec struct {
	NewTopic
	ID     protocol.TopicID
	GrowTo int32
}

// ValidateTopicName returns Kafka's error for a name that no topic can have.
func ValidateTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "":
		return protocol.Errorf(kerr.InvalidTopicException, "Topic name is invalid: the empty string is not allowed")
	case name == "." || name == "..":
		return protocol.Errorf(kerr.InvalidTopicException, "Topic name is invalid: '%s' is not allowed", name)
	case len(name) > MaxTopicNameLength:
		return protocol.Errorf(kerr.InvalidTopicException, "Topic name is invalid: it is longer than %d characters", MaxTopicNameLength)
	case strings.ContainsFunc(name, illegal):
		return protocol.Errorf(kerr.InvalidTopicException, "Topic name is invalid: %q contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'", name)
	}
	return nil
}

func (m *machine) createTopics(specs []topicSpec, validateOnly bool) ([]CreatedTopic, []*protocol.Error) {
	total, uses := 0, map[string]int{}
	for _, spec := range specs {
		total += max(int(spec.Partitions), len(spec.Assignments))
		uses[spec.Name]++
	}
	created := make([]CreatedTopic, 0, len(specs))
	errs := forEach(specs, func(spec topicSpec) (err error) {
		var topic CreatedTopic
		switch {
		case total > maxPartitionsPerRequest:
			err = errTooManyPartitions
		case uses[spec.Name] > 1:
			err = errDuplicateTopic
		default:
			topic, err = m.createTopic(spec, validateOnly)
		}
		created = append(created, topic)
		return err
	})
	return created, errs
}

var (
	errTooManyPartitions = protocol.Errorf(kerr.PolicyViolation, "Excessively large number of partitions per request: the limit is %d.", maxPartitionsPerRequest)
	errDuplicateTopic    = protocol.Errorf(kerr.InvalidRequest, "Duplicate topic name.")
)

func (m *machine) createTopic(spec topicSpec, validateOnly bool) (CreatedTopic, error) {
	if topic := m.draft.TopicByID(spec.ID); topic != nil {
		return describeCreated(topic), nil
	}
	if m.draft.Deleted(spec.ID) {
		return CreatedTopic{}, protocol.Errorf(kerr.UnknownTopicID, "Topic '%s' was created and has been deleted since.", spec.Name)
	}
	if err := m.checkNewName(spec.Name); err != nil {
		return CreatedTopic{}, err
	}
	if spec.Mirror != nil {
		if err := CheckMirrorSupport(m.draft.Image); err != nil {
			return CreatedTopic{}, err
		}
	}
	var changes []config.Change
	for _, name := range slices.Sorted(maps.Keys(spec.Configs)) {
		changes = append(changes, config.Change{Name: name, Op: config.OpSet, Value: new(spec.Configs[name])})
	}
	configs, err := m.validConfigs(config.ScopeTopic, nil, changes)
	if err != nil {
		return CreatedTopic{}, err
	}
	layout, err := m.layOut(spec.NewTopic)
	if err != nil {
		return CreatedTopic{}, err
	}
	topic := metadata.Topic{Name: spec.Name, ID: spec.ID, Configs: configs, GrowTo: spec.GrowTo, Mirror: spec.Mirror}
	if topic.Partitions, err = m.newPartitions(&topic, layout, len(spec.Assignments) == 0); err != nil {
		return CreatedTopic{}, err
	}
	if !validateOnly {
		m.draft.SetTopic(topic)
		if m.similarNames != nil {
			m.similarNames[blurName(topic.Name)] = topic.Name
		}
		m.note(zap.DebugLevel, "topic created", zap.String("topic", topic.Name), zap.Int("partitions", len(layout)))
	}
	return describeCreated(&topic), nil
}

func describeCreated(topic *metadata.Topic) CreatedTopic {
	return CreatedTopic{ID: topic.ID, Partitions: int32(len(topic.Partitions)),
		ReplicationFactor: int16(len(topic.Partitions[0].Replicas)), Configs: topic.Configs}
}

func (m *machine) checkNewName(name string) error {
	if err := ValidateTopicName(name); err != nil {
		return err
	}
	if name == "__cluster_metadata" {
		return protocol.Errorf(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", name)
	}
	if m.draft.Topic(name) != nil {
		return protocol.Errorf(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
	}
	if other := m.collision(name); other != "" {
		return protocol.Errorf(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", name, other)
	}
	return nil
}

// collision returns the topic whose name differs from name only in '.' for '_'. Kafka refuses such
// pairs because their metrics would have the same name.
func (m *machine) collision(name string) string {
	if !strings.ContainsAny(name, "._") {
		return ""
	}
	if m.similarNames == nil {
		m.similarNames = map[string]string{}
		for topic := range m.draft.Topics() {
			m.similarNames[blurName(topic.Name)] = topic.Name
		}
	}
	return m.similarNames[blurName(name)]
}

func blurName(name string) string { return strings.ReplaceAll(name, ".", "_") }

// layOut returns the replicas of each partition.
func (m *machine) layOut(topic NewTopic) ([][]int32, error) {
	if len(topic.Assignments) == 0 {
		if topic.ReplicationFactor <= 0 {
			return nil, protocol.Errorf(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0, or -1 to use the default value.")
		}
		if topic.Partitions <= 0 {
			return nil, protocol.Errorf(kerr.InvalidPartitions, "Number of partitions was set to an invalid non-positive value.")
		}
		return m.newPlacer(int(topic.ReplicationFactor)).place(int(topic.Partitions), int(topic.ReplicationFactor))
	}
	if topic.Partitions != none || topic.ReplicationFactor != none {
		return nil, protocol.Errorf(kerr.InvalidRequest, "A manual partition assignment was specified, but the partition count and replication factor were not both -1.")
	}
	layout := make([][]int32, len(topic.Assignments))
	for _, a := range topic.Assignments {
		if a.Index < 0 || int(a.Index) >= len(layout) || layout[a.Index] != nil {
			return nil, protocol.Errorf(kerr.InvalidReplicaAssignment, "Partitions should be a consecutive 0-based integer sequence, each assigned once.")
		}
		if err := m.checkAssignment(a.Replicas, len(topic.Assignments[0].Replicas)); err != nil {
			return nil, err
		}
		layout[a.Index] = a.Replicas
	}
	return layout, nil
}

func (m *machine) newPartitions(topic *metadata.Topic, layout [][]int32, automatic bool) ([]*metadata.Partition, error) {
	if err := m.checkCapacity(topic.Name, len(layout)); err != nil {
		return nil, err
	}
	partitions := make([]*metadata.Partition, len(layout))
	for i, replicas := range layout {
		p := &metadata.Partition{Replicas: slices.Clone(replicas), MinISR: m.minISR(topic, replicas), Automatic: automatic}
		if p.ISR = m.available(p, p.Replicas); len(p.ISR) == 0 {
			return nil, protocol.Errorf(kerr.InvalidReplicaAssignment, "All brokers in the manual partition assignment %v are fenced or in controlled shutdown.", replicas)
		}
		m.appoint(p, p.ISR[0])
		partitions[i] = p
	}
	return partitions, nil
}

func (m *machine) deleteTopic(id protocol.TopicID, retry bool) error {
	topic := m.draft.TopicByID(id)
	if topic == nil {
		if retry && m.draft.Deleted(id) {
			return nil
		}
		return protocol.Errorf(kerr.UnknownTopicID, "No topic has ID %s.", id)
	}
	for i := range topic.Partitions {
		delete(m.recoveries, protocol.PartitionID{Topic: id, Index: int32(i)})
	}
	delete(m.similarNames, blurName(topic.Name))
	m.draft.DeleteTopic(id)
	m.note(zap.InfoLevel, "topic deleted", zap.String("topic", topic.Name), zap.Stringer("id", id))
	return nil
}

func (m *machine) createPartitions(requests []NewPartitions, validateOnly, retry bool) []*protocol.Error {
	total, uses := 0, map[string]int{}
	for _, req := range requests {
		if topic := m.draft.Topic(req.Topic); topic != nil {
			total += max(0, int(req.Count)-len(topic.Partitions))
		}
		uses[req.Topic]++
	}
	return forEach(requests, func(req NewPartitions) error {
		topic := m.draft.Topic(req.Topic)
		switch {
		case uses[req.Topic] > 1:
			return errDuplicateTopic
		case topic == nil:
			return unknownTopic(req.Topic)
		case topic.Mirror != nil:
			return protocol.Errorf(kerr.PolicyViolation, "Topic '%s' is a mirror, and has the partitions of its source until it is promoted.", topic.Name)
		case total > maxPartitionsPerRequest:
			return errTooManyPartitions
		case retry && int(req.Count) == len(topic.Partitions):
			return nil
		}
		added, err := m.morePartitions(topic, req)
		if err == nil && !validateOnly {
			grown := *topic
			grown.Partitions = slices.Concat(topic.Partitions, added)
			m.draft.SetTopic(grown)
		}
		return err
	})
}

func (m *machine) morePartitions(topic *metadata.Topic, req NewPartitions) ([]*metadata.Partition, error) {
	have, layout := len(topic.Partitions), req.Assignments
	count, factor := int(req.Count)-have, len(targetReplicas(topic.Partitions[0]))
	switch {
	case count == 0:
		return nil, protocol.Errorf(kerr.InvalidPartitions, "Topic already has %d partition(s).", have)
	case count < 0:
		return nil, protocol.Errorf(kerr.InvalidPartitions, "The topic %s currently has %d partition(s); %d would not be an increase.", topic.Name, have, req.Count)
	case protocol.IsInternalTopic(topic.Name):
		return nil, protocol.Errorf(kerr.InvalidRequest, "Adding partitions to %s would separate groups or transactions from their stored state.", topic.Name)
	case layout == nil:
		var err error
		if layout, err = m.newPlacer(factor).place(count, factor); err != nil {
			return nil, err
		}
	case len(layout) != count:
		return nil, protocol.Errorf(kerr.InvalidReplicaAssignment, "Attempted to add %d additional partition(s), but %d assignment(s) were specified.", count, len(layout))
	}
	for _, replicas := range req.Assignments {
		if err := m.checkAssignment(replicas, factor); err != nil {
			return nil, err
		}
	}
	return m.newPartitions(topic, layout, req.Assignments == nil)
}
