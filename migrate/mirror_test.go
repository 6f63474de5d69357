package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/migrate"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/weirtest"
)

const patience = 90 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline, err := time.Now().Add(patience), condition()
	for ; err != nil && time.Now().Before(deadline); err = condition() {
		time.Sleep(50 * time.Millisecond)
	}
	must(t, err)
}

// batchAt holds one record for each letter.
func batchAt(offset int64, letters string, header protocol.BatchHeader) protocol.Batch {
	var builder protocol.BatchBuilder
	builder.Reset(header)
	for _, letter := range letters {
		builder.Add(1_000_000, fmt.Append(nil, offset, letter), []byte{byte(letter)})
	}
	b := builder.Finish()
	b.SetBaseOffset(offset)
	b.SetLeaderEpoch(40)
	return b
}

func plainAt(offset int64, letters string) protocol.Batch {
	return batchAt(offset, letters, protocol.BatchHeader{ProducerID: -1})
}

func markerAt(offset, producer int64, commit bool) protocol.Batch {
	b := protocol.MarkerBatch(producer, 0, commit, 7, 1_000_000)
	b.SetBaseOffset(offset)
	return b
}

func inTransaction(producer int64) protocol.BatchHeader {
	return protocol.BatchHeader{ProducerID: producer, Transactional: true}
}

// rig is one topic of a fake source, and a cluster to copy it to.
type rig struct {
	*testing.T
	source  *fakeSource
	cluster *weirtest.Cluster
	client  *kgo.Client
	topic   string
}

func (r *rig) connect(options ...kgo.Opt) *kgo.Client {
	cl, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.cluster.Addrs()...), kgo.MetadataMinAge(50*time.Millisecond))...)
	must(r.T, err)
	r.Cleanup(cl.Close)
	return cl
}

func (r *rig) edit(change func(*fakeLog)) { r.source.edit(r.topic, change) }

func (r *rig) ask(command migrate.Command) migrate.TopicReport {
	r.Helper()
	command.Topics, command.Servers = []string{r.topic}, r.source.listener.Addr().String()
	reply, err := migrate.Ask(r.Context(), r.client.Request, &command, patience)
	must(r.T, err)
	return reply.Topics[0]
}

func (r *rig) do(action migrate.Action, want migrate.State, message string) {
	r.Helper()
	if got := r.ask(migrate.Command{Action: action}); got.State != want || !strings.Contains(got.Message, message) {
		r.Fatalf("%s gives %+v, want %s and %q", action, got, want, message)
	}
}

func (r *rig) await(want migrate.State, message string) {
	r.Helper()
	eventually(r.T, func() error {
		if got := r.ask(migrate.Command{Action: migrate.Status}); got.State != want || !strings.Contains(got.Message, message) {
			return fmt.Errorf("the status is %+v, want %s and %q", got, want, message)
		}
		return nil
	})
}

func (r *rig) mirror(batches ...protocol.Batch) {
	r.Helper()
	r.edit(func(l *fakeLog) { l.add(batches...) })
	r.do(migrate.Start, migrate.Copying, "")
	r.await(migrate.CaughtUp, "")
}

func (r *rig) write(value string) error {
	return r.connect().ProduceSync(r.Context(), &kgo.Record{Topic: r.topic, Key: []byte(value), Value: []byte(value)}).FirstErr()
}

// holds checks the committed records, written as "0a 1b", up to the last one wanted.
func (r *rig) holds(want string) (records []*kgo.Record) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	consumer, got := r.connect(kgo.ConsumeTopics(r.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())), []string{}
	for len(got) < len(strings.Fields(want)) && ctx.Err() == nil {
		for _, record := range consumer.PollFetches(ctx).Records() {
			records, got = append(records, record), append(got, fmt.Sprintf("%d%s", record.Offset, record.Value))
		}
	}
	if !slices.Equal(got, strings.Fields(want)) {
		r.Fatalf("the topic holds %q, want %q", got, want)
	}
	return records
}

func (r *rig) restartAll() {
	for id := range r.cluster.Addrs() {
		must(r.T, r.cluster.StopNode(id+1))
		must(r.T, r.cluster.StartNode(id+1))
	}
}

var compacted = map[string]string{"cleanup.policy": "compact"}

func TestMirrorsOfOddLogs(t *testing.T) {
	source, cluster := newFakeSource(t), weirtest.Start(t, weirtest.Nodes(3))
	run := func(topic string, test func(r *rig)) {
		t.Run(topic, func(t *testing.T) {
			r := &rig{T: t, source: source, cluster: cluster, topic: topic}
			r.client = r.connect()
			test(r)
		})
	}
	run("start-inside-a-batch-and-a-transaction", func(r *rig) {
		r.edit(func(l *fakeLog) { l.start = 102 })
		r.mirror(batchAt(100, "abcd", inTransaction(0)), batchAt(104, "e", inTransaction(1)), markerAt(105, 1, false), markerAt(106, 0, true), plainAt(107, "f"))
		r.restartAll() // Reads now come from segments, which checks their epochs, and from other leaders.
		r.await(migrate.CaughtUp, "")
		r.do(migrate.Promote, migrate.Promoted, "")
		must(r.T, r.write("g"))
		records := r.holds("102c 103d 107f 108g")
		if copied, own := records[0], records[3]; copied.ProducerID < 1<<62 || own.ProducerID >= 1<<62 || copied.LeaderEpoch > own.LeaderEpoch {
			r.Fatalf("the copied record is %+v and our own %+v", copied, own)
		}
	})
	run("empty-above-zero", func(r *rig) {
		r.edit(func(l *fakeLog) { l.start, l.end = 500, 500 })
		r.mirror()
		r.do(migrate.Promote, migrate.Promoted, "")
		must(r.T, r.write("a"))
		r.holds("500a")
	})
	run("gaps-and-an-end-in-one", func(r *rig) {
		r.edit(func(l *fakeLog) {
			l.add(plainAt(3, "a"), plainAt(9, "b"), plainAt(20, "c"))
			l.settings, l.end = compacted, 30
		})
		r.mirror()
		r.do(migrate.Stop, migrate.Stopped, "")
		r.mirror()
		r.do(migrate.Promote, migrate.Promoted, "")
		must(r.T, r.write("d"))
		r.holds("3a 9b 20c 30d")
	})
	run("writes-are-refused", func(r *rig) {
		r.mirror(plainAt(0, "a"))
		admin, offsets := kadm.NewClient(r.client), kadm.Offsets{}
		offsets.AddOffset(r.topic, 0, 1, -1)
		deleted, err := admin.DeleteRecords(r.Context(), offsets)
		must(r.T, err)
		grown, err := admin.CreatePartitions(r.Context(), 1, r.topic)
		must(r.T, err)
		transactional := r.connect(kgo.TransactionalID("t"))
		must(r.T, transactional.BeginTransaction())
		inTransaction := transactional.ProduceSync(r.Context(), &kgo.Record{Topic: r.topic}).FirstErr()
		marker := kmsg.WriteTxnMarkersRequestMarker{Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: r.topic, Partitions: []int32{0}}}}
		marked, err := (&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}).RequestWith(r.Context(), r.client)
		must(r.T, err)
		for i, err := range []error{r.write("b"), deleted.Error(), grown.Error(), inTransaction, kerr.ErrorForCode(marked.Markers[0].Topics[0].Partitions[0].ErrorCode)} {
			if !errors.Is(err, kerr.PolicyViolation) {
				r.Errorf("write %d gives %v", i, err)
			}
		}
	})
	run("truncated", func(r *rig) {
		r.mirror(plainAt(0, "a"), plainAt(1, "b"))
		r.edit(func(l *fakeLog) { l.batches, l.end = l.batches[:1], 1 })
		r.await(migrate.Stopped, "truncated its log: it ends at offset 1, and the copy at 2")
		r.do(migrate.Start, migrate.Copying, "")
		r.await(migrate.Stopped, "truncated its log")
		r.do(migrate.Promote, migrate.Refused, "truncated")
		r.holds("0a 1b")
	})
	for name, unseen := range map[string]bool{"truncated-and-regrown": false, "truncated-and-regrown-unseen": true} {
		run(name, func(r *rig) {
			if r.mirror(plainAt(0, "a"), plainAt(1, "b")); unseen {
				r.do(migrate.Stop, migrate.Stopped, "")
			}
			r.edit(func(l *fakeLog) {
				l.batches, l.epoch = l.batches[:1], l.epoch+1
				l.add(plainAt(1, "x"), plainAt(2, "y"))
			})
			if unseen {
				r.do(migrate.Start, migrate.Copying, "")
			}
			r.await(migrate.Stopped, "no longer holds what was copied just before offset 2")
			r.do(migrate.Start, migrate.Refused, "cannot go on")
			r.holds("0a 1b")
		})
	}
	run("recreated", func(r *rig) {
		r.mirror(plainAt(0, "a"))
		r.edit(func(l *fakeLog) { l.id, l.epoch = 2, 0 })
		r.await(migrate.Stopped, "created another of its name")
	})
	run("overtaken", func(r *rig) {
		r.mirror(plainAt(0, "a"))
		r.edit(func(l *fakeLog) {
			l.batches, l.start = nil, 10
			l.add(plainAt(10, "b"))
		})
		r.await(migrate.Stopped, "deleted offsets 1 to 9")
		r.holds("0a")
		r.ask(migrate.Command{Action: migrate.Start, SkipDeleted: true})
		r.await(migrate.CaughtUp, "")
		r.holds("10b")
	})
	run("overtaken-by-compaction", func(r *rig) {
		r.edit(func(l *fakeLog) {
			l.settings = map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "0"}
		})
		r.mirror(plainAt(0, "a"))
		r.edit(func(l *fakeLog) { l.add(plainAt(5, "b")) })
		r.await(migrate.Stopped, "compacted offset 1")
	})
	run("damaged-then-old-format", func(r *rig) {
		r.mirror(plainAt(0, "a"))
		bad := batchAt(1, "b", protocol.BatchHeader{ProducerID: 3})
		bad[len(bad)-2]++
		r.edit(func(l *fakeLog) { l.add(bad) })
		r.await(migrate.Stalled, "offset 1 does not match its checksum")
		r.edit(func(*fakeLog) { bad[protocol.MagicAt] = 1 })
		r.await(migrate.Stopped, "offset 1 is in message format v1")
	})
	run("open-transaction-then-abandoned", func(r *rig) {
		r.mirror(plainAt(0, "a"), batchAt(1, "b", inTransaction(5)))
		r.do(migrate.Promote, migrate.Refused, "transaction open")
		r.do(migrate.Abandon, migrate.Abandoned, "")
		must(r.T, r.write("c"))
		r.holds("0a 3c")
	})
	run("behind", func(r *rig) {
		r.mirror(plainAt(0, "a"))
		r.edit(func(l *fakeLog) { l.end = 5 }) // It has more, and does not send it.
		r.do(migrate.Promote, migrate.Refused, "behind: it ends at offset 1, and the source at 5")
	})
	run("below-min-isr", func(r *rig) {
		r.edit(func(l *fakeLog) { l.settings = map[string]string{"min.insync.replicas": "3"} })
		r.mirror(plainAt(0, "a"))
		must(r.T, cluster.StopNode(3))
		r.await(migrate.Stalled, "fewer than min.insync.replicas=3")
		r.edit(func(l *fakeLog) { l.add(plainAt(1, "b")) })
		must(r.T, cluster.StartNode(3))
		r.holds("0a 1b")
	})
	run("files-are-not-read", func(r *rig) {
		for name, value := range map[string]string{"ssl.truststore.location": r.TempDir(), "sasl.oauthbearer.token.endpoint.url": "FILE:" + r.TempDir()} {
			command := &migrate.Command{Action: migrate.Plan, Servers: source.listener.Addr().String(), Properties: map[string]string{name: value}}
			if _, err := migrate.Ask(r.Context(), r.client.Request, command, patience); !errors.Is(err, kerr.InvalidRequest) || !strings.Contains(err.Error(), "file") {
				r.Errorf("%s gives %v", name, err)
			}
		}
	})
}
