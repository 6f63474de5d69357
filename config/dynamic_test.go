package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRetentionTakesTheMostSpecificValue(t *testing.T) {
	for words, want := range map[string]int64{
		"":                       7 * 24 * hour,
		"log.retention.hours=2":  2 * hour,
		"log.retention.hours=-1": -1,
		"log.retention.hours=2 log.retention.minutes=3": 3 * minute,
		"log.retention.minutes=3 log.retention.ms=4":    4,
	} {
		equal(t, words, broker(t, words).Topic(nil, 1).RetentionMs, want)
	}
	static := broker(t, "log.retention.ms=1")
	clusterWide := static.WithDynamic(settings("log.retention.ms=2"), nil)
	own := static.WithDynamic(settings("log.retention.ms=2"), settings("log.retention.ms=3"))
	var got []int64
	for _, b := range []*Broker{static, clusterWide, own, own.WithDynamic(nil, nil)} {
		got = append(got, b.Topic(nil, 1).RetentionMs)
	}
	equal(t, "by layer", append(got, own.Topic(settings("retention.ms=4"), 1).RetentionMs), []int64{1, 2, 3, 1, 4})
}

func TestMinInsyncReplicasIsTwoFromThreeReplicasUnlessSet(t *testing.T) {
	b := broker(t, "")
	equal(t, "two replicas", b.Topic(nil, 2).MinInsyncReplicas, 1)
	equal(t, "three replicas", b.Topic(nil, 3).MinInsyncReplicas, 2)
	equal(t, "with other overrides", b.Topic(settings("retention.ms=1"), 5).MinInsyncReplicas, 2)
	equal(t, "set on the topic", b.Topic(settings("min.insync.replicas=1"), 3).MinInsyncReplicas, 1)
	equal(t, "set on the broker", broker(t, "min.insync.replicas=1").Topic(nil, 3).MinInsyncReplicas, 1)
}

func TestFlushIntervalKeepsATopicSyncing(t *testing.T) {
	b := broker(t, "log.sync=false")
	equal(t, "no interval", b.Topic(nil, 1).Sync, false)
	equal(t, "topic interval", b.Topic(settings("flush.messages=100"), 1).Sync, true)
	equal(t, "broker interval", broker(t, "log.sync=false log.flush.interval.ms=5").Topic(nil, 1).Sync, true)
}

func TestThrottledReplicas(t *testing.T) {
	topic := broker(t, "").Topic(settings("leader.replication.throttled.replicas=0:1,2:3 follower.replication.throttled.replicas=*"), 1)
	got := []bool{topic.LeaderThrottled.Contains(2, 3), topic.LeaderThrottled.Contains(3, 2), topic.FollowerThrottled.Contains(9, 9)}
	equal(t, "contains", got, []bool{true, false, true})
}

func TestStoredValuesFromANewerReleaseArePassedOver(t *testing.T) {
	b := broker(t, "").WithDynamic(settings("future=1 compression.type=future num.partitions=9"), nil)
	equal(t, "compression", b.Topic(settings("future=1 compression.type=future"), 1).CompressionType, "producer")
	equal(t, "a static setting", b.NumPartitions, 1)
}

func TestGroupOverridesStayWithinTheBrokersLimits(t *testing.T) {
	b := broker(t, "")
	inside := *b.Group(nil)
	inside.ConsumerSessionTimeout = 50 * time.Second
	equal(t, "inside", *b.Group(settings("consumer.session.timeout.ms=50000")), inside)
	equal(t, "a share group's", b.Group(settings("share.delivery.count.limit=99")).ShareDeliveryCountLimit, 10)
	equal(t, "outside", b.Group(settings("consumer.session.timeout.ms=1")).ConsumerSessionTimeout, 45*time.Second)
}

func TestAlterTouchesOnlyWhatItNames(t *testing.T) {
	b := broker(t, "")
	current := settings("retention.ms=1 segment.ms=2 retention.bytes=3")
	next, err := b.Alter(ScopeTopic, current, []Change{
		{"retention.ms", OpSet, new(" +05")}, {"segment.ms", OpDelete, nil}, {"cleanup.policy", OpAppend, new("compact, delete")},
	})
	equal(t, "error", err, nil)
	equal(t, "result", next, settings("retention.ms=5 retention.bytes=3 cleanup.policy=delete,compact"))
	equal(t, "input", current, settings("retention.ms=1 segment.ms=2 retention.bytes=3"))

	next, err = b.Alter(ScopeTopic, next, []Change{{"cleanup.policy", OpSubtract, new("delete")}})
	equal(t, "error", err, nil)
	equal(t, "policy", fmt.Sprint(b.Topic(next, 1).Compact, b.Topic(next, 1).Delete), "true false")
}

func TestAlterRejectsWithKafkasCodes(t *testing.T) {
	b := broker(t, "")
	for _, c := range []struct {
		scope   Scope
		changes []Change
		want    *kerr.Error
	}{
		{ScopeTopic, []Change{{"retention", OpSet, new("1")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"retention.ms", OpSet, new("x")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"retention.ms", OpSet, nil}}, kerr.InvalidRequest},
		{ScopeTopic, []Change{{"retention.ms", OpAppend, new("1")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"retention.ms", OpSubtract, new("1")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"retention.ms", 7, new("1")}}, kerr.InvalidRequest},
		{ScopeTopic, []Change{{"retention.ms", OpSet, new("1")}, {"retention.ms", OpDelete, nil}}, kerr.InvalidRequest},
		{ScopeTopic, []Change{{"min.compaction.lag.ms", OpSet, new("2")}, {"max.compaction.lag.ms", OpSet, new("1")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"remote.storage.enable", OpSet, new("true")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"leader.replication.throttled.replicas", OpSet, new("1")}}, kerr.InvalidConfig},
		{ScopeTopic, []Change{{"leader.replication.throttled.replicas", OpSet, new(strings.Repeat("1:1,", 9000))}}, kerr.InvalidConfig},
		{ScopeBroker, []Change{{"log.retention.ms", OpSet, new("x")}}, kerr.InvalidRequest},
		{ScopeBroker, []Change{{"log.retention.hours", OpSet, new("1")}}, kerr.InvalidRequest},
		{ScopeBroker, []Change{{"ssl.key.password", OpSet, new("x")}}, kerr.InvalidRequest},
		{ScopeGroup, []Change{{"consumer.session.timeout.ms", OpSet, new("1")}}, kerr.InvalidConfig},
	} {
		if _, err := b.Alter(c.scope, nil, c.changes); !errors.Is(err, c.want) {
			t.Errorf("%s %s: error = %v, want %s", c.scope, c.changes[0].Name, err, c.want.Message)
		}
	}
}

func TestDescribeGivesEachValuesSource(t *testing.T) {
	b := broker(t, "message.max.bytes=1").WithDynamic(settings("message.max.bytes=2"), settings("message.max.bytes=3"))
	entries := b.DescribeTopic(settings("max.message.bytes=4"), 1, nil)
	equal(t, "settings that Kafka lists for a topic", len(entries), 37)
	for _, entry := range entries {
		if entry.Name != "max.message.bytes" {
			equal(t, entry.Name, entry.Source, kmsg.ConfigSourceDefaultConfig)
			continue
		}
		equal(t, "synonyms", entry.Synonyms, []Synonym{
			{"max.message.bytes", new("4"), kmsg.ConfigSourceDynamicTopicConfig},
			{"message.max.bytes", new("3"), kmsg.ConfigSourceDynamicBrokerConfig},
			{"message.max.bytes", new("2"), kmsg.ConfigSourceDynamicDefaultBrokerConfig},
			{"message.max.bytes", new("1"), kmsg.ConfigSourceStaticBrokerConfig},
			{"message.max.bytes", new("1048588"), kmsg.ConfigSourceDefaultConfig},
		})
	}
	clusterWide := b.DescribeClusterWide(nil)
	equal(t, "cluster-wide", fmt.Sprint(len(clusterWide), " ", *clusterWide[0].Value), "1 2")
}

func TestDescribeHidesSecrets(t *testing.T) {
	b := broker(t, "node.id=1 process.roles=broker etcd.endpoints=a:1 etcd.username=u etcd.password=secret")
	entry := b.Describe([]string{"etcd.password"})[0]
	equal(t, "sensitive", entry.Sensitive, true)
	equal(t, "value", entry.Value, nil)
	equal(t, "synonyms", entry.Synonyms, []Synonym{{"etcd.password", nil, kmsg.ConfigSourceStaticBrokerConfig}})
}

func TestSecurityTuningChangesAsInKafkaButSecretsAreNeverStored(t *testing.T) {
	b, err := FromMap(nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := b.Alter(ScopeBroker, nil, []Change{{"sasl.kerberos.min.time.before.relogin", OpSet, new("58000")}}); err != nil {
		t.Error(err)
	}
	for name, s := range tables[ScopeBroker].byName {
		if s.kind == password && s.dynamic {
			t.Errorf("%s is a secret, and could be stored as a dynamic setting", name)
		}
	}
}
