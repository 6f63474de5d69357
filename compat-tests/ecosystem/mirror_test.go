// Package ecosystem runs applications that are built on Kafka's clients.
package ecosystem

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const mirrorSettings = `
clusters=tested,kafka
tested.bootstrap.servers=%s
kafka.bootstrap.servers=%s
tested->kafka.enabled=true
kafka->tested.enabled=true
tested->kafka.topics=%s
kafka->tested.topics=%s
replication.factor=-1
checkpoints.topic.replication.factor=-1
heartbeats.topic.replication.factor=-1
offset-syncs.topic.replication.factor=-1
offset.storage.replication.factor=-1
status.storage.replication.factor=-1
config.storage.replication.factor=-1
offset.storage.partitions=1
status.storage.partitions=1
sync.group.offsets.enabled=true
# Every offset can then be translated exactly.
offset.lag.max=0
offset.flush.interval.ms=1000
refresh.topics.interval.seconds=2
refresh.groups.interval.seconds=2
sync.topic.configs.interval.seconds=2
sync.group.offsets.interval.seconds=1
emit.checkpoints.interval.seconds=1
`

// flow is one direction of a mirror.
type flow struct {
	source, target *h.Cluster
	topic, mirror  string
	group          string
	sent           []*kgo.Record
}

func newFlow(t *testing.T, alias string, source, target *h.Cluster) *flow {
	f := &flow{source: source, target: target, topic: source.CreateTopic(t, 2, "retention.ms=100000000"), group: h.Name(t)}
	f.mirror = alias + "." + f.topic
	f.send(t, 0, 1)
	source.Coordinator(t, f.group)
	h.Commit(t, source.Admin(t), f.group, f.topic, recordsPerSend)
	return f
}

func TestMirrorMakerCopiesBothWaysWithKafka(t *testing.T) {
	h.FullOnly(t)
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		tested, kafka := h.Start(t, h.Options{Nodes: nodes}), h.Start(t, h.Options{Broker: h.Kafka})
		out, in := newFlow(t, "tested", tested, kafka), newFlow(t, "kafka", kafka, tested)
		settings := h.TempFile(t, fmt.Sprintf(mirrorSettings, tested.Bootstrap(), kafka.Bootstrap(), out.topic, in.topic))
		maker := h.Background(t, h.MirrorMaker.Java(nil, "org.apache.kafka.connect.mirror.MirrorMaker", settings))
		for _, f := range []*flow{out, in} {
			f.requireRecords(t)
			f.requireGroupOffset(t)
			require.Equal(t, "100000000", f.target.TopicSetting(t, f.mirror, "retention.ms"))
		}
		for _, f := range []*flow{out, in} {
			f.requireChangesFollow(t)
		}
		require.NotContains(t, maker.Stderr(), "syncing topic ACLs")
	})
}

const recordsPerSend = 50

func (f *flow) send(t *testing.T, partitions ...int32) {
	var records []*kgo.Record
	for _, partition := range partitions {
		f.source.Leader(t, f.topic, partition)
		for i := range recordsPerSend {
			records = append(records, &kgo.Record{
				Topic: f.topic, Partition: partition, Key: fmt.Append(nil, i), Value: fmt.Append(nil, len(f.sent)+len(records)),
				Headers: []kgo.RecordHeader{{Key: "origin", Value: []byte(f.topic)}},
			})
		}
	}
	require.NoError(t, f.source.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(h.Context(t), records...).FirstErr())
	f.sent = append(f.sent, records...)
}

func (f *flow) awaitPartitions(t *testing.T, count int) {
	h.Until(t, fmt.Sprintf("%s to have %d partitions", f.mirror, count), func() bool {
		return len(f.target.Metadata(t, f.mirror).Topics[0].Partitions) == count
	})
	f.target.Leader(t, f.mirror, int32(count-1))
}

// requireRecords allows a record to arrive twice, as MirrorMaker does when its tasks restart.
func (f *flow) requireRecords(t *testing.T) {
	describe := func(r *kgo.Record) string {
		return fmt.Sprintf("%d %d %s %s %s", r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)
	}
	want, got := map[string]bool{}, map[string]bool{}
	for _, record := range f.sent {
		want[describe(record)] = true
	}
	f.awaitPartitions(t, int(f.sent[len(f.sent)-1].Partition)+1)
	consumer, ctx := f.target.Client(t, kgo.ConsumeTopics(f.mirror)), h.Context(t)
	for len(got) < len(want) {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "%s has %d of %d records", f.mirror, len(got), len(want))
		fetches.EachRecord(func(r *kgo.Record) { got[describe(r)] = true })
	}
	require.Equal(t, want, got)
}

func (f *flow) requireGroupOffset(t *testing.T) {
	admin := f.target.Admin(t)
	h.Eventually(t, "the group's offset in "+f.mirror, func() error {
		offsets, err := admin.FetchOffsets(h.Context(t), f.group)
		if err != nil {
			return err
		}
		if at := offsets[f.mirror][0].At; at < recordsPerSend {
			return fmt.Errorf("it is %d", at)
		}
		return nil
	})
}

// requireChangesFollow changes a setting of the source topic and gives it a third partition.
func (f *flow) requireChangesFollow(t *testing.T) {
	admin := f.source.Admin(t)
	altered, err := admin.AlterTopicConfigs(h.Context(t), []kadm.AlterConfig{{Name: "retention.ms", Value: new("200000000")}}, f.topic)
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	grown, err := admin.UpdatePartitions(h.Context(t), 3, f.topic)
	require.NoError(t, err)
	require.NoError(t, grown.Error())
	f.send(t, 0, 2)
	f.requireRecords(t)
	h.Until(t, "the new retention in "+f.mirror, func() bool { return f.target.TopicSetting(t, f.mirror, "retention.ms") == "200000000" })
}
