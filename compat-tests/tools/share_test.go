package tools

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// shareGroup returns a group that starts at the earliest record, once every broker knows its settings.
func (sh shell) shareGroup(settings map[string]string) string {
	t, group := sh.t, h.Name(sh.t)
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	settings["share.auto.offset.reset"] = "earliest"
	for name, value := range settings {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	altered, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(h.Context(t), sh.Client(t))
	require.NoError(t, err)
	h.RequireCode(t, nil, altered.Resources[0].ErrorCode)
	for _, addr := range sh.Addrs() {
		conn := h.Connect(t, addr)
		h.Until(t, "the group's settings", func() bool {
			return *h.Do(t, conn, 4, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
				ResourceType: resource.ResourceType, ResourceName: group, ConfigNames: []string{"share.auto.offset.reset"},
			}}}).Resources[0].Configs[0].Value == "earliest"
		})
	}
	return group
}

func TestConsoleShareConsumerAndShareGroups(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic, group := sh.topicHolding("a", "b", "c"), sh.shareGroup(map[string]string{})
		consume := func(count int) string {
			return sh.run("kafka-console-share-consumer", fmt.Sprint("@ --group ", group, " --topic ", topic, " --max-messages ", count))
		}
		groups := func(line string) string { return sh.run("kafka-share-groups", "@ --group "+group+" "+line) }
		require.Equal(t, "a b c", consume(3))
		start := "3"
		if sh.Broker == h.Kafka {
			start = "[03]" // It may show the start as it was before the last acknowledgement.
		}
		require.Regexp(t, topic+` 0 (\d+ )?`+start+` 0$`, groups("--describe"))
		require.Contains(t, groups("--reset-offsets --to-earliest --execute --topic "+topic), topic+" 0 0")
		if len(sh.Addrs()) > 1 && !h.Full() {
			return // The rest asks only the coordinator.
		}

		member := h.Background(t, h.Tool("kafka-console-share-consumer", sh.args("@ --group "+group+" --topic "+topic)...))
		h.Until(t, "the records to come again", func() bool { return len(member.Lines()) == 3 })
		require.Contains(t, groups("--describe --members"), topic+":0")
		require.Contains(t, sh.run("kafka-share-groups", "@ --list --state"), group+" Stable")
		require.NoError(t, member.Signal(syscall.SIGTERM))
		h.Until(t, "the consumer to leave", func() bool { return !member.Running() })

		require.Contains(t, groups("--delete-offsets --topic "+topic), "Successful")
		require.Contains(t, groups("--delete"), "successful")
	})
}

func TestJavaShareConsumer(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		letters := "dlq." + h.Name(t)
		_, err := sh.Admin(t).CreateTopic(h.Context(t), 1, -1, map[string]*string{"errors.deadletterqueue.group.enable": new("true")}, letters)
		require.NoError(t, err)
		group := sh.shareGroup(map[string]string{
			"share.delivery.count.limit": "3", "errors.deadletterqueue.topic.name": letters, "errors.deadletterqueue.copy.record.enable": "true",
		})
		topic := sh.CreateTopic(t, 3)
		producer := sh.Client(t, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		var want, wantDead []string
		for partition := range int32(3) {
			for kind, verdicts := range map[string][]string{
				"plain": {"1 accept"}, "reject": {"1 reject"}, "release": {"1 release", "2 accept"}, "renew": {"1 renew", "1 accept"},
				"poison": {"1 release", "2 release", "3 release"},
			} {
				value := fmt.Sprint(kind, partition)
				require.NoError(t, producer.ProduceSync(h.Context(t), &kgo.Record{Partition: partition, Value: []byte(value)}).FirstErr())
				for _, verdict := range verdicts {
					want = append(want, value+" "+verdict)
				}
			}
			wantDead = append(wantDead, fmt.Sprint("reject", partition), fmt.Sprint("poison", partition))
		}
		output := h.Run(t, h.Java("ShareWorker", sh.Bootstrap(), topic, group, fmt.Sprint(len(want))))
		require.ElementsMatch(t, want, strings.Split(strings.TrimSpace(output), "\n"))

		var dead []string
		for reader, ctx := sh.Client(t, kgo.ConsumeTopics(letters)), h.Context(t); len(dead) < len(wantDead) && ctx.Err() == nil; {
			reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { dead = append(dead, string(r.Value)) })
		}
		require.ElementsMatch(t, wantDead, dead)
	})
}
