package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func createTopics(t *testing.T, c *h.Cluster, version int16, topics ...kmsg.CreateTopicsRequestTopic) map[string]kmsg.CreateTopicsResponseTopic {
	t.Helper()
	results := map[string]kmsg.CreateTopicsResponseTopic{}
	for _, result := range h.Do(t, h.Connect(t, c.Addrs()[0]), version, &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: 60_000}).Topics {
		results[result.Topic] = result
	}
	return results
}

func metadataRequest(topic string) *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
}

func (tp *topic) delete(version int16) {
	tp.t.Helper()
	request := &kmsg.DeleteTopicsRequest{TopicNames: []string{tp.name}, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: tp.id}}, TimeoutMillis: 60_000}
	h.RequireCode(tp.t, nil, h.Do(tp.t, tp.conn, version, request).Topics[0].ErrorCode)
	h.Until(tp.t, "the topic to go", func() bool {
		return h.Do(tp.t, tp.conn, 12, metadataRequest(tp.name)).Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code
	})
}

func (tp *topic) configs(version int16, keys []string) map[string]kmsg.DescribeConfigsResponseResourceConfig {
	tp.t.Helper()
	reply := h.Do(tp.t, tp.conn, version, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: tp.name, ConfigNames: keys},
	}}).Resources[0]
	h.RequireCode(tp.t, nil, reply.ErrorCode)
	configs := map[string]kmsg.DescribeConfigsResponseResourceConfig{}
	for _, config := range reply.Configs {
		configs[config.Name] = config
	}
	return configs
}

func TestMetadataTellsNullTopicsFromNone(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	none := []kmsg.MetadataRequestTopic{}
	require.NotEmpty(t, h.Do(t, tp.conn, 0, &kmsg.MetadataRequest{Topics: none}).Topics)
	for _, version := range []int16{1, 12} {
		require.Empty(t, h.Do(t, tp.conn, version, &kmsg.MetadataRequest{Topics: none}).Topics)
		require.NotEmpty(t, h.Do(t, tp.conn, version, &kmsg.MetadataRequest{}).Topics)
	}
}

func TestMetadataCreatesATopicOnlyWhenAllowed(t *testing.T) {
	c := shared(t)
	conn, name := h.Connect(t, c.Addrs()[0]), h.Name(t)
	request := metadataRequest(name)
	h.RequireCode(t, kerr.UnknownTopicOrPartition, h.Do(t, conn, 12, request).Topics[0].ErrorCode)
	request.AllowAutoTopicCreation = true
	h.Do(t, conn, 12, request)
	c.Leader(t, name, 0)
	request.Topics[0].Topic = new("not/a/name")
	h.RequireCode(t, kerr.InvalidTopicException, h.Do(t, conn, 12, request).Topics[0].ErrorCode)
}

func TestCreateTopicsFailsTopicByTopic(t *testing.T) {
	c := shared(t)
	longest := (h.Name(t) + strings.Repeat("x", 249))[:249]
	cases := []struct {
		want    *kerr.Error
		request kmsg.CreateTopicsRequestTopic
	}{
		{nil, h.NewTopic(longest, 1, 1)},
		{kerr.TopicAlreadyExists, h.NewTopic(c.CreateTopic(t, 1), 1, 1)},
		{kerr.InvalidReplicationFactor, h.NewTopic(h.Name(t), 1, 1000)},
		{kerr.InvalidReplicationFactor, h.NewTopic(h.Name(t), 1, 0)},
		{kerr.InvalidPartitions, h.NewTopic(h.Name(t), 0, 1)},
		{kerr.InvalidConfig, h.NewTopic(h.Name(t), 1, 1, "no.such.setting=1")},
		{kerr.InvalidConfig, h.NewTopic(h.Name(t), 1, 1, "retention.ms=soon")},
		{kerr.InvalidTopicException, h.NewTopic("", 1, 1)},
		{kerr.InvalidTopicException, h.NewTopic(".", 1, 1)},
		{kerr.InvalidTopicException, h.NewTopic("..", 1, 1)},
		{kerr.InvalidTopicException, h.NewTopic(longest+"x", 1, 1)},
		{kerr.InvalidTopicException, h.NewTopic("a/b", 1, 1)},
		{kerr.InvalidTopicException, h.NewTopic("é", 1, 1)},
	}
	var requests []kmsg.CreateTopicsRequestTopic
	for _, each := range cases {
		requests = append(requests, each.request)
	}
	results := createTopics(t, c, 7, requests...)
	require.Len(t, results, len(cases))
	for _, each := range cases {
		h.RequireCode(t, each.want, results[each.request.Topic].ErrorCode, "%+v", each.request)
	}
	tp := &topic{t: t, name: longest}
	_, tp.addr = c.Leader(t, longest, 0)
	tp.reconnect()
	tp.append(0, h.Values("the longest name fits the file system"))
}

func TestCreateTopicsReportsWhatTheDefaultsResolvedTo(t *testing.T) {
	c := shared(t)
	tp := &topic{t: t, name: h.Name(t)}
	created := createTopics(t, c, 5, h.NewTopic(tp.name, -1, -1, "retention.ms=1234567"))[tp.name]
	h.RequireCode(t, nil, created.ErrorCode)
	_, tp.addr = c.Leader(t, tp.name, 0)
	tp.reconnect()
	partitions := h.Do(t, tp.conn, 12, metadataRequest(tp.name)).Topics[0].Partitions
	require.Len(t, partitions, int(created.NumPartitions))
	require.Len(t, partitions[0].Replicas, int(created.ReplicationFactor))
	described := tp.configs(4, nil)
	require.Len(t, created.Configs, len(described))
	for _, config := range created.Configs {
		require.Equal(t, described[config.Name].Value, config.Value, config.Name)
	}
}

func TestDescribeConfigsGivesEffectiveValuesAndHonestSources(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "retention.ms=1234567")
	configs := tp.configs(4, nil)
	require.Equal(t, configs, tp.configs(4, []string{}), "an empty list of keys means all")
	require.Len(t, tp.configs(4, []string{"retention.ms", "no.such.setting"}), 1)
	for name, want := range map[string]string{
		"retention.ms": "1234567", "cleanup.policy": "delete", "compression.type": "producer", "max.message.bytes": "1048588",
		"message.timestamp.type": "CreateTime", "retention.bytes": "-1", "segment.bytes": "1073741824", "segment.ms": "604800000",
		"min.insync.replicas": "1", "delete.retention.ms": "86400000", "min.cleanable.dirty.ratio": "0.5",
	} {
		require.Equal(t, &want, configs[name].Value, name)
	}
	for name, config := range configs {
		require.Equal(t, name == "retention.ms", config.Source == kmsg.ConfigSourceDynamicTopicConfig, name)
		require.NotContains(t, name, "partitions")
		require.NotContains(t, name, "replication.factor")
	}
}

func TestDescribeConfigsHidesSecrets(t *testing.T) {
	const secret = "correct-horse"
	c := own(t, h.Props{"ssl.key.password": secret})
	reply := h.Do(t, h.Connect(t, c.Addrs()[0]), 4, &kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true,
		Resources:       []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}},
	})
	require.NotEmpty(t, reply.Resources[0].Configs)
	require.NotContains(t, string(reply.AppendTo(nil)), secret)
	require.NotContains(t, c.Nodes[0].Log(), secret)
	for _, config := range reply.Resources[0].Configs {
		if config.IsSensitive {
			require.Nil(t, config.Value, config.Name)
		}
	}
}

func TestRecreatedTopicInheritsNothing(t *testing.T) {
	c := shared(t)
	tp, g, producer := newTopic(t, c, 1), newGroup(t, c), newProducerID(t, c, 4)
	tp.append(0, h.Values("old", "older").From(producer, 0, 0))
	h.RequireCode(t, nil, g.newMember().commit(tp, 2))
	oldID, byOldID, open := tp.id, tp.fetchRequest(0), tp.fetchRequest(0)
	open.SessionEpoch = 0
	inSession := tp.fetchRequest()
	inSession.SessionID, inSession.SessionEpoch = h.Do(t, tp.conn, 13, open).SessionID, 1

	tp.delete(6)
	tp.create(1)
	require.NotEqual(t, oldID, tp.id)
	require.EqualValues(t, 0, tp.append(0, h.Values("new", "newer").From(producer, 0, 0)))
	require.Equal(t, []string{"new", "newer"}, values(t, tp.fetch(0).RecordBatches))
	h.Until(t, "the committed offset to go", func() bool { return g.committed(tp) == -1 })

	stale := h.Do(t, tp.conn, 13, byOldID).Topics[0].Partitions[0]
	h.RequireCode(t, kerr.UnknownTopicID, stale.ErrorCode)
	require.Empty(t, stale.RecordBatches)
	stale = h.Do(t, tp.conn, 13, inSession).Topics[0].Partitions[0]
	require.Contains(t, []int16{kerr.UnknownTopicID.Code, kerr.InconsistentTopicID.Code}, stale.ErrorCode)
	require.Empty(t, stale.RecordBatches)
}

func TestBrokerThatMissedARecreationKeepsNoOldRecords(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{}, {Roles: h.BrokerOnly}}})
	tp := &topic{t: t, cluster: c, name: h.Name(t), conn: h.Connect(t, c.Node(1).Addr)}
	create := func() {
		request := h.NewTopic(tp.name, -1, -1)
		request.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2}}}
		created := createTopics(t, c, 7, request)[tp.name]
		h.RequireCode(t, nil, created.ErrorCode)
		tp.id = created.TopicID
		c.Leader(t, tp.name, 0)
	}
	create()
	tp.append(0, h.Values("old"))
	require.NoError(t, c.Node(2).Stop())
	tp.delete(6)
	create()
	tp.append(0, h.Values("new"))
	require.NoError(t, c.Node(2).Start())
	h.Until(t, "node 2 to catch up", func() bool { return len(c.Metadata(t, tp.name).Topics[0].Partitions[0].ISR) == 2 })

	// With node 1 stopped there would be no controller, so move the partition instead.
	moved := h.Do(t, tp.conn, 0, &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: 60_000, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: tp.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{2}}},
		}},
	})
	h.RequireCode(t, nil, moved.Topics[0].Partitions[0].ErrorCode)
	h.Until(t, "node 2 to lead", func() bool {
		leader, _ := c.Leader(t, tp.name, 0)
		return leader == 2
	})
	tp.conn = h.Connect(t, c.Node(2).Addr)
	require.Equal(t, []string{"new"}, values(t, tp.fetch(0).RecordBatches))
}
