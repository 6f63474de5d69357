package harness

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Client returns a franz-go client that is closed with the test.
func (c *Cluster) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Addrs()...)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// Admin returns an admin client that is closed with the test.
func (c *Cluster) Admin(t testing.TB) *kadm.Client {
	t.Helper()
	return kadm.NewClient(c.Client(t))
}

// Metadata describes the brokers and the named topics, never from a cache.
func (c *Cluster) Metadata(t testing.TB, topics ...string) *kmsg.MetadataResponse {
	t.Helper()
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	var reply kmsg.Response
	Eventually(t, "a broker to answer Metadata", func() (err error) {
		reply, err = c.askAny(request)
		return err
	})
	return reply.(*kmsg.MetadataResponse)
}

// askAny returns the reply of the first broker that gives one.
func (c *Cluster) askAny(request kmsg.Request) (kmsg.Response, error) {
	var failures error
	for _, addr := range c.Addrs() {
		reply, err := Ask(addr, request)
		if err == nil {
			return reply, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// CreateTopic makes a topic with a new name, the default replication factor and "key=value"
// settings. It returns once every partition's leader serves it.
func (c *Cluster) CreateTopic(t testing.TB, partitions int32, settings ...string) string {
	t.Helper()
	topic := Name(t)
	_, err := c.Admin(t).CreateTopic(Context(t), partitions, -1, Configs(settings...), topic)
	require.NoError(t, err)
	for partition := range partitions {
		c.Leader(t, topic, partition)
	}
	return topic
}

// NewTopic is one topic of a CreateTopics request, with settings as SplitSetting reads them.
func NewTopic(name string, partitions int32, replicas int16, settings ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, setting := range settings {
		key, value := SplitSetting(setting)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return topic
}

// PlaceTopic asks the broker at addr for a topic with a new name and a partition on each list of
// replicas. It does not wait for the leaders.
func PlaceTopic(t testing.TB, addr string, replicas [][]int32, settings ...string) string {
	t.Helper()
	topic := NewTopic(Name(t), -1, -1, settings...)
	for i, list := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: list})
	}
	reply := Do(t, Connect(t, addr), 7, &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}})
	RequireCode(t, nil, reply.Topics[0].ErrorCode)
	return topic.Topic
}

// Leader waits until some broker serves a partition as its leader, and returns its ID and address.
func (c *Cluster) Leader(t testing.TB, topic string, partition int32) (id int32, addr string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("a leader of %s-%d", topic, partition), func() error {
		metadata := c.Metadata(t, topic)
		for _, p := range metadata.Topics[0].Partitions {
			for _, b := range metadata.Brokers {
				if p.Partition == partition && b.NodeID == p.Leader {
					id, addr = b.NodeID, fmt.Sprintf("%s:%d", b.Host, b.Port)
					return leads(addr, topic, partition)
				}
			}
		}
		return errors.Join(errors.New("metadata names none"), kerr.ErrorForCode(metadata.Topics[0].ErrorCode))
	})
	return id, addr
}

func leads(addr, topic string, partition int32) error {
	reply, err := Ask(addr, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1}},
	}}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode)
}

// Coordinator waits until a group's coordinator has loaded, and returns its ID and address.
func (c *Cluster) Coordinator(t testing.TB, group string) (id int32, addr string) {
	t.Helper()
	Eventually(t, "the coordinator of "+group, func() error {
		reply, err := c.askAny(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: group})
		if err != nil {
			return err
		}
		found := reply.(*kmsg.FindCoordinatorResponse)
		if found.ErrorCode != 0 {
			return kerr.ErrorForCode(found.ErrorCode)
		}
		id, addr = found.NodeID, fmt.Sprintf("%s:%d", found.Host, found.Port)
		if reply, err = Ask(addr, &kmsg.OffsetFetchRequest{Version: 7, Group: group}); err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.(*kmsg.OffsetFetchResponse).ErrorCode)
	})
	return id, addr
}

// Consume polls until it has at least count records, and returns their values.
func Consume(ctx context.Context, t testing.TB, client *kgo.Client, count int) (values []string) {
	t.Helper()
	for len(values) < count {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d of %d records", len(values), count)
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// Commit commits a group's offsets for a topic's partitions, from 0 on.
func Commit(t testing.TB, admin *kadm.Client, group, topic string, offsets ...int64) {
	t.Helper()
	all := kadm.Offsets{}
	for partition, offset := range offsets {
		all.AddOffset(topic, int32(partition), offset, -1)
	}
	require.NoError(t, admin.CommitAllOffsets(Context(t), group, all))
}

// AwaitHealthy waits until `weir cluster health --strict` passes with a node's settings.
func AwaitHealthy(t testing.TB, n *Node) {
	t.Helper()
	Eventually(t, "a healthy cluster", func() error {
		_, err := Output(WeirCommand("cluster", "health", "--strict", n.PropertiesFile()))
		return err
	})
}
