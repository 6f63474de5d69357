package configs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// topicSettingCount is how many settings Kafka 4.4.0 lists for a topic.
const topicSettingCount = 37

func TestDescribeListsEveryTopicSettingAndOnlyOverridesAsTheTopics(t *testing.T) {
	c := harness.Shared(t, 1)
	a, topic := connect(t, c), c.CreateTopic(t, 1, "segment.bytes=2000000")
	for version := int16(1); version <= 4; version++ {
		for _, all := range [][]string{nil, {}} {
			described := a.describe(version, topicKind, topic, all)
			require.Len(t, described.Configs, topicSettingCount)
			for _, setting := range described.Configs {
				require.NotNil(t, setting.Value, setting.Name)
				require.Equal(t, setting.Name == "segment.bytes", setting.Source == kmsg.ConfigSourceDynamicTopicConfig, setting.Name)
			}
		}
	}
	setting := a.describe(4, topicKind, topic, []string{"segment.bytes", "no.such.key"}).Configs
	require.Len(t, setting, 1)
	require.Equal(t, kmsg.ConfigTypeInt, setting[0].ConfigType)
	require.NotEmpty(t, *setting[0].Documentation)
	require.Equal(t, []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
		{Name: "segment.bytes", Value: new("2000000"), Source: kmsg.ConfigSourceDynamicTopicConfig},
		{Name: "log.segment.bytes", Value: new("1073741824"), Source: kmsg.ConfigSourceDefaultConfig},
	}, setting[0].ConfigSynonyms)
}

func TestDescribeRefusesUnknownResources(t *testing.T) {
	a := connect(t, harness.Shared(t, 1))
	harness.RequireCode(t, kerr.UnknownTopicOrPartition, a.describe(4, topicKind, harness.Name(t), nil).ErrorCode)
	harness.RequireCode(t, kerr.InvalidTopicException, a.describe(4, topicKind, "a b", nil).ErrorCode)
	harness.RequireCode(t, kerr.InvalidRequest, a.describe(4, brokerKind, "999", nil).ErrorCode)
	harness.RequireCode(t, kerr.InvalidRequest, a.describe(4, groupKind, "", nil).ErrorCode)
	harness.RequireCode(t, kerr.InvalidRequest, a.describe(4, 9, "x", nil).ErrorCode)
}

func TestAlterConfigsResetsWhatItDoesNotName(t *testing.T) {
	c := harness.Shared(t, 1)
	a := connect(t, c)
	for version := range int16(3) {
		topic := c.CreateTopic(t, 1, "retention.bytes=7")
		alter := func(value string, validateOnly bool) {
			harness.RequireCode(t, nil, harness.Do(t, a.conn, version, &kmsg.AlterConfigsRequest{
				ValidateOnly: validateOnly,
				Resources: []kmsg.AlterConfigsRequestResource{{
					ResourceType: topicKind, ResourceName: topic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: &value}},
				}},
			}).Resources[0].ErrorCode)
		}
		alter("5000", false)
		alter("6000", true)
		a.shows(topicKind, topic, "retention.ms=5000", kmsg.ConfigSourceDynamicTopicConfig)
		a.shows(topicKind, topic, "retention.bytes=-1", kmsg.ConfigSourceDefaultConfig)
	}
}

func TestIncrementalAlterTouchesOnlyWhatItNames(t *testing.T) {
	c := harness.Shared(t, 1)
	a, topic := connect(t, c), c.CreateTopic(t, 1, "retention.bytes=7", "segment.ms=9000")
	harness.RequireCode(t, nil, a.increment(topicKind, topic, opAppend, "cleanup.policy=compact"))
	a.shows(topicKind, topic, "cleanup.policy=delete,compact", kmsg.ConfigSourceDynamicTopicConfig)
	harness.RequireCode(t, nil, a.increment(topicKind, topic, opSubtract, "cleanup.policy=delete"))
	harness.RequireCode(t, nil, a.increment(topicKind, topic, opDelete, "segment.ms"))

	harness.RequireCode(t, kerr.InvalidConfig, a.increment(topicKind, topic, opAppend, "retention.ms=1"))
	harness.RequireCode(t, kerr.InvalidConfig, a.increment(topicKind, topic, opSubtract, "retention.ms=1"))
	harness.RequireCode(t, kerr.InvalidConfig, a.increment(topicKind, topic, opSet, "retention.bytes=8", "retention.ms=soon"))
	harness.RequireCode(t, kerr.InvalidRequest, a.increment(topicKind, topic, opSet, "retention.bytes"))
	harness.RequireCode(t, kerr.InvalidRequest, a.increment(topicKind, topic, opSet, "retention.bytes=8", "retention.bytes=9"))
	harness.RequireCode(t, kerr.UnknownTopicOrPartition, a.increment(topicKind, harness.Name(t), opSet, "retention.ms=1"))

	a.shows(topicKind, topic, "segment.ms=604800000", kmsg.ConfigSourceDefaultConfig)
	a.shows(topicKind, topic, "cleanup.policy=compact", kmsg.ConfigSourceDynamicTopicConfig)
	a.shows(topicKind, topic, "retention.bytes=7", kmsg.ConfigSourceDynamicTopicConfig)
}

func TestGroupSettingsAreStoredAndListed(t *testing.T) {
	c := harness.Shared(t, 1)
	a, group, topic := connect(t, c), harness.Name(t), c.CreateTopic(t, 1)
	harness.RequireCode(t, kerr.InvalidConfig, a.increment(groupKind, group, opSet, "consumer.session.timeout.ms=1"))
	harness.RequireCode(t, nil, a.increment(groupKind, group, opSet, "consumer.session.timeout.ms=50000"))
	a.shows(groupKind, group, "consumer.session.timeout.ms=50000", kmsg.ConfigSourceGroupConfig)

	list := func(version int16, kinds ...int8) *kmsg.ListConfigResourcesResponse {
		return harness.Do(t, a.conn, version, &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
	type listed = kmsg.ListConfigResourcesResponseConfigResource
	require.Subset(t, list(1).ConfigResources, []listed{{Name: group, Type: int8(groupKind)}, {Name: topic, Type: int8(topicKind)}})
	require.NotContains(t, list(1, int8(groupKind)).ConfigResources, listed{Name: topic, Type: int8(topicKind)})
	require.Empty(t, list(0).ConfigResources)
	harness.RequireCode(t, kerr.UnsupportedVersion, list(1, 9).ErrorCode)
}

func TestBrokerSettingsApplyLiveAndSurviveARestart(t *testing.T) {
	c := harness.Start(t, harness.Options{Props: harness.Props{"message.max.bytes": "900000", "ssl.key.password": "hunter2"}})
	a, topic := connect(t, c), c.CreateTopic(t, 1)
	secret := a.describe(4, brokerKind, "1", []string{"ssl.key.password"}).Configs[0]
	require.True(t, secret.IsSensitive)
	require.Nil(t, secret.Value)
	a.shows(topicKind, topic, "max.message.bytes=900000", kmsg.ConfigSourceStaticBrokerConfig)

	harness.RequireCode(t, kerr.InvalidRequest, a.increment(brokerKind, "1", opSet, "log.retention.hours=1"))
	harness.RequireCode(t, kerr.InvalidConfig, a.increment(brokerKind, "1", opSet, "min.insync.replicas=1"))
	harness.RequireCode(t, nil, a.increment(brokerKind, "", opSet, "message.max.bytes=800000"))
	a.shows(topicKind, topic, "max.message.bytes=800000", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	harness.RequireCode(t, nil, a.increment(brokerKind, "1", opSet, "message.max.bytes=500"))
	producer := c.Client(t, kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	harness.Until(t, "the limit to apply", func() bool {
		err := producer.ProduceSync(harness.Context(t), kgo.SliceRecord(make([]byte, 1000))).FirstErr()
		return err != nil && strings.Contains(err.Error(), kerr.MessageTooLarge.Message)
	})

	require.NoError(t, c.Nodes[0].Restart())
	a = connect(t, c)
	a.shows(brokerKind, "1", "message.max.bytes=500", kmsg.ConfigSourceDynamicBrokerConfig)
	a.shows(brokerKind, "", "message.max.bytes=800000", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	require.NotContains(t, c.Logs(), "hunter2")

	harness.RequireCode(t, kerr.InvalidConfig, a.increment(loggerKind, "1", opSet, "root=LOUD"))
	harness.RequireCode(t, nil, a.increment(loggerKind, "1", opSet, "root=ERROR"))
	a.shows(loggerKind, "1", "root=ERROR", kmsg.ConfigSourceDynamicBrokerLoggerConfig)
}

func TestSwitchingFromCompactToDeleteStartsRetention(t *testing.T) {
	harness.WeirOnly(t, "Kafka waits 30 seconds before its first retention check")
	c := harness.Start(t, harness.Options{Props: harness.Props{"log.retention.check.interval.ms": "50"}})
	topic := c.CreateTopic(t, 1, "cleanup.policy=compact", "retention.ms=1")
	record := &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte("v")}
	require.NoError(t, c.Client(t).ProduceSync(harness.Context(t), record).FirstErr())
	harness.RequireCode(t, nil, connect(t, c).increment(topicKind, topic, opSet, "cleanup.policy=delete"))
	client := c.Admin(t)
	harness.Eventually(t, "the record to expire", func() error {
		starts, err := client.ListStartOffsets(harness.Context(t), topic)
		if err == nil && starts[topic][0].Offset != 1 {
			return fmt.Errorf("the log starts at %d", starts[topic][0].Offset)
		}
		return err
	})
}
