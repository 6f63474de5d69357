// Package inspect asks a cluster about its topics, groups and health, over Kafka's protocol alone.
// Its results are sorted, and ready to be printed or sent as JSON.
package inspect

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
)

// Unknown stands for a leader, an offset or a lag that there is none of, or that no broker could give.
const Unknown = -1

// TopicSummary is a topic's line in a list.
type TopicSummary struct {
	Name              string `json:"name"`
	ID                string `json:"id"`
	Internal          bool   `json:"internal"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replicationFactor"` // of the partition with the fewest replicas
	UnderReplicated   int    `json:"underReplicated"`
	Offline           int    `json:"offline"`
}

// Topic is a topic in full.
type Topic struct {
	Name       string      `json:"name"`
	ID         string      `json:"id"`
	Internal   bool        `json:"internal"`
	Partitions []Partition `json:"partitions"` // indexed by number
	Configs    []Setting   `json:"configs"`    // nil if the caller may not read them
}

// Partition says where a partition is, and which offsets it holds.
type Partition struct {
	Partition   int32   `json:"partition"`
	Leader      int32   `json:"leader"`
	LeaderEpoch int32   `json:"leaderEpoch"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	Offline     []int32 `json:"offline"`
	Start       int64   `json:"start"`
	End         int64   `json:"end"` // the high watermark
}

// Topics lists every topic that the caller may see, internal ones too.
func Topics(ctx context.Context, cl *kgo.Client) ([]TopicSummary, error) {
	meta, err := metadata(ctx, cl, nil)
	if err != nil {
		return nil, err
	}
	summaries := make([]TopicSummary, len(meta.Topics))
	for i, t := range meta.Topics {
		s := TopicSummary{Name: *t.Topic, ID: topicID(t), Internal: t.IsInternal, Partitions: len(t.Partitions)}
		for j, p := range t.Partitions {
			if j == 0 || len(p.Replicas) < s.ReplicationFactor {
				s.ReplicationFactor = len(p.Replicas)
			}
			if p.Leader == Unknown {
				s.Offline++
			} else if len(p.ISR) < len(p.Replicas) {
				s.UnderReplicated++
			}
		}
		summaries[i] = s
	}
	return summaries, nil
}

// DescribeTopic returns a topic's partitions, offsets and settings.
func DescribeTopic(ctx context.Context, cl *kgo.Client, name string) (Topic, error) {
	t, err := topicMetadata(ctx, cl, name)
	if err != nil {
		return Topic{}, err
	}
	topic := Topic{Name: name, ID: topicID(t), Internal: t.IsInternal}
	if topic.Configs, err = TopicSettings(ctx, cl, name); err != nil && !client.Denied(err) {
		return Topic{}, err
	}
	led := withLeaders(t)
	starts, ends := listOffsets(ctx, cl, led, earliest, false), listOffsets(ctx, cl, led, latest, false)
	for _, p := range t.Partitions {
		id := partitionID{name, p.Partition}
		topic.Partitions = append(topic.Partitions, Partition{
			Partition: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch,
			Replicas: orEmpty(p.Replicas), ISR: orEmpty(p.ISR), Offline: orEmpty(p.OfflineReplicas),
			Start: starts.orUnknown(id), End: ends.orUnknown(id),
		})
	}
	return topic, nil
}

// Leaders returns the leader of each of a topic's partitions, indexed by number.
func Leaders(ctx context.Context, cl *kgo.Client, topic string) ([]int32, error) {
	t, err := topicMetadata(ctx, cl, topic)
	leaders := make([]int32, len(t.Partitions))
	for i, p := range t.Partitions {
		leaders[i] = p.Leader
	}
	return leaders, err
}

// CheckPartition fails unless a topic with count partitions has this one.
func CheckPartition(topic string, partition int32, count int) error {
	if partition < 0 || int(partition) >= count {
		return fmt.Errorf("partition %d of topic %q %w: the last is %d", partition, topic, client.ErrNotFound, count-1)
	}
	return nil
}

// metadata describes the named topics, or all if names is nil. It never creates one, or uses a cache.
func metadata(ctx context.Context, cl *kgo.Client, names []string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	if names != nil {
		req.Topics = make([]kmsg.MetadataRequestTopic, len(names))
		for i := range names {
			req.Topics[i].Topic = &names[i]
		}
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil })
	slices.SortFunc(resp.Topics, func(a, b kmsg.MetadataResponseTopic) int { return cmp.Compare(*a.Topic, *b.Topic) })
	for _, t := range resp.Topics {
		slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	}
	return resp, nil
}

func topicMetadata(ctx context.Context, cl *kgo.Client, name string) (t kmsg.MetadataResponseTopic, err error) {
	meta, err := metadata(ctx, cl, []string{name})
	switch {
	case err != nil:
	case len(meta.Topics) != 1:
		err = errors.New("the broker's reply is about other topics")
	default:
		t = meta.Topics[0]
		err = kerr.ErrorForCode(t.ErrorCode)
	}
	return t, client.TopicError(name, err)
}

// topicID is the ID as Kafka's tools print it.
func topicID(t kmsg.MetadataResponseTopic) string {
	return base64.RawURLEncoding.EncodeToString(t.TopicID[:])
}

// orEmpty keeps a list from becoming null in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
