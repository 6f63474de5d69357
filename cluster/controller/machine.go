// Package controller makes every change to the cluster's metadata.
//
// The decisions are pure: machine turns requests into a new image, detector says which brokers are
// silent, and standby says when to replace the controller. Node is the shell that runs them against
// a store, a transport and the clock. Client reaches the controller from any node.
package controller

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

const none = metadata.None

// machine decides in batches: begin, any number of decisions, finish. If the image that finish
// returns cannot be committed, the machine must be thrown away.
type machine struct {
	static *config.Broker
	now    time.Time
	draft  *metadata.Draft
	notes  []note

	recoveries       map[protocol.PartitionID]*recovery
	lastRegistration time.Time
	similarNames     map[string]string // see collision; nil until needed
	settings         settings
	lossy            []string // partitions of this batch whose new leader may lack records
	lost             []string // partitions of this batch that lost their last complete log
}

// note is a line for the log, written once its batch has committed.
type note struct {
	level  zapcore.Level
	text   string
	fields []zap.Field
}

func newMachine(static *config.Broker, now time.Time) *machine {
	return &machine{static: static, recoveries: map[protocol.PartitionID]*recovery{}, lastRegistration: now}
}

func (m *machine) begin(image *metadata.Image, now time.Time) {
	m.draft, m.now, m.notes, m.lossy, m.lost, m.settings = image.Edit(), now, nil, nil, nil, settings{}
}

func (m *machine) finish() (*metadata.Image, []note) {
	m.growInternalTopics()
	m.noteAbout(m.lost, zap.ErrorLevel, "the last log known to hold every committed record is gone; only an unclean election gives these partitions "+
		"a leader: put the disk back if you can, then run kafka-leader-election --election-type unclean")
	m.noteAbout(m.lossy, zap.WarnLevel, "no replica was known to hold every acknowledged record; elected the one with the longest log")
	return m.draft.Done(), m.notes
}

func (m *machine) note(level zapcore.Level, text string, fields ...zap.Field) {
	m.notes = append(m.notes, note{level, text, fields})
}

func (m *machine) noteAbout(partitions []string, level zapcore.Level, text string) {
	if len(partitions) > 0 {
		m.note(level, text, zap.Int("partitions", len(partitions)), zap.Strings("first", partitions[:min(len(partitions), 20)]))
	}
}

// takeOver founds the cluster if need be, and finishes whatever the last controller left half done.
func (m *machine) takeOver(clusterID string) {
	if m.draft.ClusterID == "" {
		m.draft.ClusterID, m.draft.FoundedMs = clusterID, m.now.UnixMilli()
	}
	m.settleAll()
}

// handle carries out one request.
func (m *machine) handle(req *request) (rep reply) {
	var err error
	switch {
	case req.Register != nil:
		err = m.register(req.Register, req.predecessorHeard)
	case req.Health != nil:
		err = m.setHealth(req.Health)
	case req.LogEnds != nil:
		err = m.takeLogEnds(req.LogEnds)
	case req.ShutDown != nil:
		err = m.shutDown(*req.ShutDown)
	case req.Unregister != nil:
		err = m.unregister(*req.Unregister, req.Retry)
	case req.AlterISR != nil:
		rep.States, rep.Errs, err = m.alterISR(req.AlterISR)
	case req.AllocateProducerIDs:
		rep.FirstProducerID = m.draft.NextProducerID
		m.draft.NextProducerID += producerIDBlock
	case req.CreateTopics != nil:
		rep.Created, rep.Errs = m.createTopics(req.CreateTopics, req.ValidateOnly)
	case req.DeleteTopics != nil:
		rep.Errs = forEach(req.DeleteTopics, func(id protocol.TopicID) error { return m.deleteTopic(id, req.Retry) })
	case req.CreatePartitions != nil:
		rep.Errs = m.createPartitions(req.CreatePartitions, req.ValidateOnly, req.Retry)
	case req.AlterConfigs != nil:
		rep.Errs = forEach(req.AlterConfigs, func(c ConfigChange) error { return m.alterConfigs(c, req.ValidateOnly) })
	case req.Elect != nil:
		rep.Errs = forEach(req.Elect, func(p protocol.TopicPartition) error { return m.electLeader(p, req.Unclean, req.Retry) })
	case req.Reassign != nil:
		rep.Errs = forEach(req.Reassign, func(r Reassignment) error { return m.reassign(r, req.Retry) })
	case req.Balance != nil:
		m.balance(req.Balance)
	case req.ChangeRecords != nil:
		err = m.changeRecords(req.ChangeRecords, req.Retry)
	case req.ChangeMirrors != nil:
		rep.Errs = forEach(req.ChangeMirrors, func(c MirrorChange) error { return m.changeMirror(c, req.Retry) })
	default:
		err = protocol.Errorf(kerr.UnsupportedVersion, "the controller does not know this request; finish upgrading the cluster first")
	}
	rep.Err = toWire(err)
	return rep
}

const producerIDBlock = 1000

func forEach[T any](items []T, do func(T) error) []*protocol.Error {
	errs := make([]*protocol.Error, len(items))
	for i, item := range items {
		errs[i] = toWire(do(item))
	}
	return errs
}

// eachPartition visits every partition in a fixed order. visit may change the one it is given.
func (m *machine) eachPartition(visit func(protocol.PartitionID, *metadata.Partition)) {
	for topic := range m.draft.Topics() {
		for i, p := range topic.Partitions {
			visit(protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, p)
		}
	}
}

// find resolves a partition as users name it.
func (m *machine) find(name protocol.TopicPartition) (protocol.PartitionID, *metadata.Partition, error) {
	topic := m.draft.Topic(name.Topic)
	if topic == nil {
		return protocol.PartitionID{}, nil, unknownTopic(name.Topic)
	}
	p := topic.Partition(name.Index)
	if p == nil {
		return protocol.PartitionID{}, nil, protocol.Errorf(kerr.UnknownTopicOrPartition, "Partition %s does not exist.", name)
	}
	return protocol.PartitionID{Topic: topic.ID, Index: name.Index}, p, nil
}

func unknownTopic(name string) error {
	return protocol.Errorf(kerr.UnknownTopicOrPartition, "Topic '%s' does not exist.", name)
}

// Lists of nodes are shared between images, so these helpers never change their arguments.
