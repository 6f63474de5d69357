package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage/producers"
)

const (
	buryTimeout       = 10 * time.Second
	buryVersion       = 12
	deadLetterSetting = "errors.deadletterqueue.group.enable"
)

func (n *Node) bury(ctx context.Context, letters *share.Letters) error {
	topic, err := n.deadLetterTopic(ctx, letters.Topic)
	if err != nil {
		return err
	}
	index := letters.Source.Index % int32(len(topic.Partitions))
	settings := n.config().Topic(topic.Configs, len(topic.Partitions[index].Replicas))
	if !settings.TakesDeadLetters {
		return fmt.Errorf("the topic does not have %s=true", deadLetterSetting)
	}
	batch, err := letters.Batch(settings.MaxMessageBytes)
	if batch == nil {
		return err
	}
	leader := topic.Partitions[index].Leader
	if leader == n.id {
		return n.appendLetters(ctx, protocol.TopicPartition{Topic: topic.Name, Index: index}, batch)
	}
	resp, err := n.sendUnlessFenced(ctx, leader, &kmsg.ProduceRequest{
		Version: buryVersion, Acks: -1, TimeoutMillis: int32(buryTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic.Name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: batch}}}},
	})
	if err != nil {
		return err
	}
	for _, topic := range resp.(*kmsg.ProduceResponse).Topics {
		if len(topic.Partitions) == 1 {
			return kerr.ErrorForCode(topic.Partitions[0].ErrorCode)
		}
	}
	return fmt.Errorf("broker %d did not answer for the partition", leader)
}

// deadLetterTopic applies the rules that keep a group's setting from writing to just any topic.
func (n *Node) deadLetterTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	rules := n.config().Share
	if !strings.HasPrefix(name, rules.DeadLetterPrefix) {
		return nil, fmt.Errorf("its name does not start with %q, the errors.deadletterqueue.topic.name.prefix", rules.DeadLetterPrefix)
	}
	if n.cluster.Image().Topic(name) == nil && rules.DeadLetterAutoCreate {
		created, err := n.cluster.Controller().CreateTopics(ctx, []controller.NewTopic{{
			Name: name, Partitions: -1, ReplicationFactor: -1, Configs: map[string]string{deadLetterSetting: "true", "message.timestamp.type": "CreateTime"},
		}}, false)
		if err == nil {
			err = created[0].Err
		}
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return nil, err
		}
	}
	if topic := n.cluster.Image().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, fmt.Errorf("the topic does not exist; create it with %s=true", deadLetterSetting)
}

func (n *Node) appendLetters(ctx context.Context, name protocol.TopicPartition, batch protocol.Batch) error {
	p, err := n.leaderOf(ctx, name)
	if err == nil {
		batch, err = protocol.ValidateProduced(batch, buryVersion, p.Config(), time.Now().UnixMilli())
	}
	if err != nil {
		return err
	}
	written := newOutcome()
	deadline, _ := ctx.Deadline()
	if _, err := p.Append(batch, replication.AppendOptions{Origin: producers.FromClient, AllReplicas: true, LeaderEpoch: -1, Waiter: written, Deadline: deadline}); err != nil {
		return err
	}
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
