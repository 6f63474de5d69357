package configs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

func (a admin) create(version int16, validateOnly bool, topics ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	a.t.Helper()
	return harness.Do(a.t, a.conn, version, &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: 60_000, ValidateOnly: validateOnly}).Topics
}

func TestCreateTopicsFailsPerTopic(t *testing.T) {
	c := harness.Shared(t, 1)
	name, existing := harness.Name(t), c.CreateTopic(t, 1)
	var topics []kmsg.CreateTopicsRequestTopic
	want, got := map[string]string{}, map[string]string{}
	expect := func(err *kerr.Error, topic kmsg.CreateTopicsRequestTopic) {
		topics, want[topic.Topic] = append(topics, topic), harness.CodeName(err)
	}
	expect(nil, harness.NewTopic(name, 1, 1))
	expect(kerr.TopicAlreadyExists, harness.NewTopic(existing, 1, 1))
	expect(kerr.InvalidReplicationFactor, harness.NewTopic(name+"many", 1, 100))
	expect(kerr.InvalidReplicationFactor, harness.NewTopic(name+"none", 1, 0))
	expect(kerr.InvalidPartitions, harness.NewTopic(name+"empty", 0, 1))
	expect(kerr.InvalidConfig, harness.NewTopic(name+"unknown", 1, 1, "retention=1"))
	expect(kerr.InvalidConfig, harness.NewTopic(name+"bad", 1, 1, "retention.ms=soon"))
	expect(kerr.InvalidConfig, harness.NewTopic(name+"null", 1, 1, "retention.ms"))
	expect(kerr.InvalidRequest, harness.NewTopic(name+"twice", 1, 1))
	expect(kerr.InvalidRequest, harness.NewTopic(name+"twice", 1, 1))
	for _, invalid := range []string{"", ".", "..", "a/b", "é", strings.Repeat("x", 250)} {
		expect(kerr.InvalidTopicException, harness.NewTopic(invalid, 1, 1))
	}
	results := connect(t, c).create(7, false, topics...)
	require.Len(t, results, len(want))
	for _, result := range results {
		got[result.Topic] = harness.CodeName(kerr.TypedErrorForCode(result.ErrorCode))
		if result.ErrorCode != 0 {
			require.EqualValues(t, -1, result.NumPartitions, result.Topic)
		}
	}
	require.Equal(t, want, got)
}

func TestCreateTopicsReportsWhatItResolvedInEveryVersion(t *testing.T) {
	a := connect(t, harness.Shared(t, 1))
	for version := int16(2); version <= 7; version++ {
		name := harness.Name(t)
		harness.RequireCode(t, nil, a.create(version, true, harness.NewTopic(name, 1, 1))[0].ErrorCode, "validating creates nothing")
		created := a.create(version, false, harness.NewTopic(name, -1, -1, "retention.ms=5000"))[0]
		harness.RequireCode(t, nil, created.ErrorCode)
		a.shows(topicKind, name, "retention.ms=5000", kmsg.ConfigSourceDynamicTopicConfig)
		if version >= 5 {
			require.Positive(t, created.NumPartitions)
			require.Positive(t, created.ReplicationFactor)
			require.Len(t, created.Configs, topicSettingCount)
			require.Contains(t, created.Configs, kmsg.CreateTopicsResponseTopicConfig{
				Name: "retention.ms", Value: new("5000"), Source: int8(kmsg.ConfigSourceDynamicTopicConfig),
			})
		}
		require.Equal(t, version >= 7, created.TopicID != [16]byte{})
	}
}

func (a admin) deleteByName(version int16, name string) kmsg.DeleteTopicsResponseTopic {
	a.t.Helper()
	return harness.Do(a.t, a.conn, version, &kmsg.DeleteTopicsRequest{
		TimeoutMillis: 60_000, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
	}).Topics[0]
}

func TestDeleteTopicsByNameInEveryVersion(t *testing.T) {
	c := harness.Shared(t, 1)
	a := connect(t, c)
	for version := int16(1); version <= 6; version++ {
		name := c.CreateTopic(t, 1)
		deleted := a.deleteByName(version, name)
		harness.RequireCode(t, nil, deleted.ErrorCode)
		require.Equal(t, name, *deleted.Topic)
		harness.RequireCode(t, kerr.UnknownTopicOrPartition, a.deleteByName(version, name).ErrorCode)
	}
}

func TestDeleteTopicsByID(t *testing.T) {
	a := connect(t, harness.Shared(t, 1))
	name := harness.Name(t)
	id := a.create(7, false, harness.NewTopic(name, 1, 1))[0].TopicID
	type target = kmsg.DeleteTopicsRequestTopic
	remove := func(targets ...target) kmsg.DeleteTopicsResponseTopic {
		results := harness.Do(t, a.conn, 6, &kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, Topics: targets}).Topics
		require.Len(t, results, 1)
		return results[0]
	}
	harness.RequireCode(t, kerr.InvalidRequest, remove(target{}).ErrorCode)
	harness.RequireCode(t, kerr.InvalidRequest, remove(target{Topic: &name, TopicID: id}).ErrorCode)
	harness.RequireCode(t, kerr.InvalidRequest, remove(target{TopicID: id}, target{TopicID: id}).ErrorCode)
	deleted := remove(target{TopicID: id})
	harness.RequireCode(t, nil, deleted.ErrorCode)
	require.Equal(t, name, *deleted.Topic)
	harness.RequireCode(t, kerr.UnknownTopicID, remove(target{TopicID: id}).ErrorCode)
}

func TestDeletionCanBeDisabled(t *testing.T) {
	c := harness.Start(t, harness.Options{Props: harness.Props{"delete.topic.enable": "false"}})
	a, name := connect(t, c), c.CreateTopic(t, 1)
	harness.RequireCode(t, kerr.InvalidRequest, a.deleteByName(2, name).ErrorCode)
	harness.RequireCode(t, kerr.TopicDeletionDisabled, a.deleteByName(6, name).ErrorCode)
	harness.RequireCode(t, nil, c.Metadata(t, name).Topics[0].ErrorCode)
}
