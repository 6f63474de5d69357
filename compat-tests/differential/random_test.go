package differential

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// op is one step of a random sequence. Each kind reads the fields that concern it, and all of them
// shrink towards the ordinary case.
type op struct {
	Kind      string
	Actor     int   // which producer or member
	Partition int32 // 0 or 1
	N         int64 // an offset, a time or a size
	Skew      int   // how far a sequence or epoch is from the right one
	Flag      bool
}

func ops(kinds ...string) *rapid.Generator[[]op] {
	one := rapid.Custom(func(t *rapid.T) op {
		return op{
			Kind:      rapid.SampledFrom(kinds).Draw(t, "kind"),
			Actor:     rapid.IntRange(0, 2).Draw(t, "actor"),
			Partition: rapid.Int32Range(0, 1).Draw(t, "partition"),
			N:         rapid.Int64Range(0, 12).Draw(t, "n"),
			Skew:      rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, -1, 1}).Draw(t, "skew"),
			Flag:      rapid.Bool().Draw(t, "flag"),
		}
	})
	// Nesting gives long sequences that can still shrink to one step.
	return rapid.Map(rapid.SliceOfN(rapid.SliceOf(one), 6, 6), func(parts [][]op) (all []op) {
		for _, part := range parts {
			all = append(all, part...)
		}
		return all
	})
}

// checkSequences compares random sequences. A failure prints the smallest sequence that still fails.
func checkSequences(t *testing.T, sequences *rapid.Generator[[]op], begin func(r *run) (step func(label string, o op))) {
	p, judge := clusters(t), newJudge()
	rapid.Check(t, func(rt *rapid.T) {
		sequence := sequences.Draw(rt, "sequence")
		found, _, err := p.compare(func(r *run) {
			step := begin(r)
			for i, o := range sequence {
				step(fmt.Sprint(i, " ", o.Kind), o)
			}
		})
		require.NoError(rt, err)
		// rapid shrinks only while the failure's text stays the same, so the details go to the log.
		faults := judge.unexplained(t.Name(), found)
		for _, m := range faults {
			rt.Log(m)
		}
		if len(faults) > 0 {
			rt.Fatal("the replies differ")
		}
	})
}

func TestRandomWritesAndReads(t *testing.T) {
	t.Parallel()
	checkSequences(t, ops("write", "write idempotently", "fetch", "find", "trim", "describe"), func(r *run) func(string, op) {
		log := r.topic("t", 2)
		producers := []producer{r.idempotentProducer(), r.idempotentProducer(), r.idempotentProducer()}
		sequences := map[place]int32{}
		return func(label string, o op) {
			switch p := &producers[o.Actor]; o.Kind {
			case "write":
				ask(r, label, produce(log, o.Partition, records(o.N, 12-o.N, 5).Compressed(int(o.N%5))))
			case "write idempotently":
				if o.Flag && o.N == 12 {
					p.epoch++
				}
				at := place{*p, o.Partition}
				sequence := max(sequences[at]+int32(o.Skew), 0)
				if accepted(ask(r, label, produce(log, o.Partition, records(o.N).From(p.id, p.epoch, sequence)))) {
					sequences[at] = max(sequences[at], sequence+1)
				}
			case "trim":
				ask(r, label, deleteRecords(log, o.Partition, o.N-1))
			default:
				r.read(label, log, o)
			}
		}
	})
}

// place is what a sequence number belongs to.
type place struct {
	producer
	partition int32
}

func accepted(reply *kmsg.ProduceResponse) bool { return reply.Topics[0].Partitions[0].ErrorCode == 0 }

func (r *run) read(label string, log topic, o op) {
	var isolation int8
	if o.Flag {
		isolation = 1
	}
	switch o.Kind {
	case "fetch":
		ask(r, label, with(fetch(log, o.N/2, o.Partition), func(q *kmsg.FetchRequest) { q.IsolationLevel = isolation }))
	case "find":
		timestamp := []int64{-1, -2, t0 + o.N}[o.Actor]
		ask(r, label, with(listOffsets(log, timestamp, 0, 1), func(q *kmsg.ListOffsetsRequest) { q.IsolationLevel = isolation }))
	case "describe":
		ask(r, label, describeProducers(log, 0, 1))
	}
}

func TestRandomTransactions(t *testing.T) {
	sequences := ops("write", "end", "commit offset", "fetch", "fetch offsets", "find", "restart", "describe")
	for name, versions := range map[string][3]int16{"older": {11, 4, 4}, "v2": {13, 5, 6}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkSequences(t, sequences, func(r *run) func(string, op) {
				r.pin(kmsg.Produce, versions[0])
				r.pin(kmsg.EndTxn, versions[1])
				r.pin(kmsg.TxnOffsetCommit, versions[2])
				return randomTransactions(r, name == "older")
			})
		})
	}
}

func randomTransactions(r *run, addsByHand bool) func(string, op) {
	log, group := r.topic("t", 2), r.outsider("g")
	producers := []producer{r.seasonedProducer("0"), r.seasonedProducer("1")}
	sequences := map[place]int32{}
	return func(label string, o op) {
		p := &producers[o.Actor%2]
		sender := p.at(p.epoch + int16(min(o.Skew, 0)))
		switch o.Kind {
		case "write":
			if addsByHand && o.N < 11 {
				ask(r, label+" add", sender.add(log, o.Partition))
			}
			if at := (place{sender, o.Partition}); accepted(ask(r, label, sender.produce(log, o.Partition, sequences[at]))) {
				sequences[at]++
			}
		case "commit offset":
			if addsByHand && o.N < 11 {
				ask(r, label+" add", sender.addOffsets(group.group))
			}
			ask(r, label, sender.commitOffset(group, log, o.Partition, o.N))
		case "end":
			p.epoch = max(p.epoch, r.end(label, sender, o.Flag).epoch)
		case "restart":
			*p = r.transactionalProducer(fmt.Sprint(o.Actor % 2))
		case "fetch offsets":
			ask(r, label, with(offsetFetch(group.group, log), func(q *kmsg.OffsetFetchRequest) { q.RequireStable = o.Flag }))
		case "describe":
			ask(r, label+" transaction", describeTransactions(p.name))
			fallthrough
		default:
			r.read(label, log, o)
		}
	}
}

func TestRandomTopicChanges(t *testing.T) {
	t.Parallel()
	checkSequences(t, ops("create", "write", "describe", "fetch", "configure", "grow", "delete"), func(r *run) func(string, op) {
		// A topic keeps its old ID after deletion, until it is created again.
		topics := []topic{r.topic("0", 1), r.topic("1", 2)}
		return func(label string, o op) {
			switch log := &topics[o.Actor%2]; o.Kind {
			case "create":
				if created := ask(r, label, createTopics(newTopic(log.name, 1+int(o.Partition)))).Topics[0]; created.ErrorCode == 0 {
					log.id = created.TopicID
				}
			case "write":
				ask(r, label, produce(*log, o.Partition, h.NewBatch(t0, kmsg.Record{Value: make([]byte, 10*o.N)})))
			case "describe":
				ask(r, label, metadata(log.name))
				ask(r, label+" settings", describeConfigs(topicResource, log.name, "max.message.bytes", "cleanup.policy", "compression.type"))
			case "configure":
				choices := []change{set("max.message.bytes", fmt.Sprint(60+10*o.N)), set("cleanup.policy", "compact"), set("compression.type", "uncompressed")}
				if o.Flag {
					choices[o.N%3].Op = kmsg.IncrementalAlterConfigOpDelete
				}
				ask(r, label, alterIncrementally(topicResource, log.name, choices[o.N%3]))
			case "grow":
				ask(r, label, createPartitions(log.name, 2+o.Partition, everyNode()))
			case "delete":
				ask(r, label, deleteTopics(log.name))
			default:
				r.read(label, *log, o)
			}
		}
	})
}

func TestRandomConsumerGroups(t *testing.T) {
	t.Parallel()
	checkSequences(t, ops("beat", "acknowledge", "join", "commit", "leave", "describe", "delete"), func(r *run) func(string, op) {
		log := r.topic("t", 4)
		var members [3]member
		var assigned [3][]int32
		for i := range members {
			members[i] = member{group: r.name("g"), id: fmt.Sprint("m", i), topic: log.name}
		}
		return func(label string, o op) {
			m := &members[o.Actor]
			sender := m.at(max(m.generation+int32(o.Skew), 1))
			if sender.generation < m.generation {
				label += " at an old epoch"
			}
			heartbeat := func(req *beat) {
				if reply := ask(r, label, req); reply.ErrorCode == 0 {
					m.generation = max(reply.MemberEpoch, 0)
					if reply.Assignment != nil {
						assigned[o.Actor] = nil
						for _, t := range reply.Assignment.Topics {
							assigned[o.Actor] = t.Partitions
						}
					}
				}
			}
			switch {
			case o.Kind == "describe":
				ask(r, label, describeConsumerGroups(m.group))
				ask(r, label+" offsets", offsetFetch(m.group))
			case o.Kind == "delete":
				ask(r, label, &kmsg.DeleteGroupsRequest{Groups: []string{m.group}})
			case o.Kind == "commit":
				ask(r, label, sender.commit(log, int32(o.N%4), o.N))
			case o.Kind == "leave":
				heartbeat(m.at(-1).beat())
			case o.Kind == "join" || m.generation == 0:
				heartbeat(m.enter())
			case o.Kind == "acknowledge":
				heartbeat(sender.owning(log, assigned[o.Actor]...))
			default:
				heartbeat(sender.beat())
			}
		}
	})
}
