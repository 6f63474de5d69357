package group

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// maxFetchBytes bounds one OffsetFetch reply, which a request that repeats itself could otherwise inflate.
const maxFetchBytes = 256 << 20

// offsetFetch is what the groups of one request share.
type offsetFetch struct {
	byID          bool
	requireStable bool
	bytes         atomic.Int64
}

// FetchOffsets answers an OffsetFetch in the form that version 8 introduced.
func (c *Coordinator) FetchOffsets(req *kmsg.OffsetFetchRequest, done func([]kmsg.OffsetFetchResponseGroup)) {
	fetch := &offsetFetch{byID: req.Version >= 10, requireStable: req.RequireStable}
	results := make([]kmsg.OffsetFetchResponseGroup, len(req.Groups))
	gather(len(results), func(i int, finished func()) {
		asked, result := &req.Groups[i], &results[i]
		result.Group = asked.Group
		c.submit(asked.Group, func(s *Shard) (err error) {
			result.Topics, err = fetch.read(s, asked)
			return err
		}, func(err error) {
			if err != nil {
				result.Topics, result.ErrorCode = nil, protocol.CodeOf(err)
			}
			finished()
		})
	}, func() { done(results) })
}

// noMetadata is shared by replies, which only read it.
var noMetadata string

// NoOffset is the entry of a partition for which there is no offset to report.
func NoOffset(partition int32, code int16) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: &noMetadata, ErrorCode: code}
}

func (f *offsetFetch) read(s *Shard, req *kmsg.OffsetFetchRequestGroup) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	g, catalog := s.groups[req.Group], s.catalog()
	if g == nil || g.isShare() {
		g = &group{}
	}
	if g.consumer != nil && (req.MemberID != nil || req.MemberEpoch >= 0) {
		if err := g.consumer.checkFetch(textOf(req.MemberID), req.MemberEpoch); err != nil {
			return nil, err
		}
	}
	asked := req.Topics
	if asked == nil {
		asked = f.everything(g, catalog)
	}
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(asked))
	for i, topic := range asked {
		name, known := topic.Topic, true
		if f.byID {
			current := catalog.TopicByID(topic.TopicID)
			if known = current != nil; known {
				name = current.Name
			}
		}
		entries := make([]kmsg.OffsetFetchResponseGroupTopicPartition, len(topic.Partitions))
		size := topicBytes + len(name) + offsetBytes*len(entries)
		stored, life := g.offsets[name], catalog.lifeOf(name)
		for j, partition := range topic.Partitions {
			switch offset := stored.get(partition); {
			case !known:
				entries[j] = NoOffset(partition, kerr.UnknownTopicID.Code)
			case f.requireStable && g.hasPending(name, partition):
				entries[j] = NoOffset(partition, kerr.UnstableOffsetCommit.Code)
			case offset == nil || life.ended(offset.topicID):
				entries[j] = NoOffset(partition, 0)
			default:
				entries[j] = offset.entry()
				size += len(offset.metadata)
			}
		}
		if f.bytes.Add(int64(size)) > maxFetchBytes {
			return nil, kerr.InvalidRequest
		}
		topics[i] = kmsg.OffsetFetchResponseGroupTopic{Topic: name, TopicID: topic.TopicID, Partitions: entries}
	}
	return topics, nil
}

// everything lists the partitions for which the group has offsets.
func (f *offsetFetch) everything(g *group, catalog *view) []kmsg.OffsetFetchRequestGroupTopic {
	topics := make([]kmsg.OffsetFetchRequestGroupTopic, 0, len(g.offsets))
	for _, t := range sortedValues(g.offsets) {
		topic := kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, Partitions: make([]int32, 0, len(t.partitions))}
		life := catalog.lifeOf(t.name)
		if life.current != nil {
			topic.TopicID = life.current.ID
		} else if f.byID {
			continue
		}
		for i := range t.partitions {
			if offset := &t.partitions[i]; !life.ended(offset.topicID) {
				topic.Partitions = append(topic.Partitions, offset.partition)
			}
		}
		if len(topic.Partitions) > 0 {
			topics = append(topics, topic)
		}
	}
	return topics
}

func (o *storedOffset) entry() kmsg.OffsetFetchResponseGroupTopicPartition {
	entry := kmsg.OffsetFetchResponseGroupTopicPartition{Partition: o.partition, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: &noMetadata}
	if o.metadata != "" {
		entry.Metadata = new(o.metadata)
	}
	return entry
}

func (c *consumerGroup) checkFetch(memberID string, epoch int32) error {
	switch m := c.members[memberID]; {
	case m == nil:
		return kerr.UnknownMemberID
	case m.epoch == epoch:
		return nil
	case m.classic != nil:
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
