package replication

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

var (
	testTopic     = protocol.TopicID{1}
	testPartition = protocol.PartitionID{Topic: testTopic}
	errPending    = errors.New("still waiting")
)

// rig is three nodes stepped by hand, with the test as their controller.
type rig struct {
	t        *testing.T
	now      time.Time
	image    *metadata.Image
	settings map[string]string
	nodes    map[int32]*rigNode
}

var anyone security.Principal

type rigNode struct {
	*Manager
	disk  *vfs.Mem
	store *storage.Store
}

func newRig(t *testing.T, partitions int, settings map[string]string) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0), settings: settings, nodes: map[int32]*rigNode{}}
	draft := metadata.Empty().Edit()
	for id := int32(1); id <= 3; id++ {
		draft.SetBroker(id, &metadata.Broker{ID: id, Epoch: int64(id), Rack: "rack" + strconv.Itoa(int(id))})
		r.boot(id, vfs.NewMem(uint64(id)))
	}
	topic := metadata.Topic{Name: "t", ID: testTopic}
	for range partitions {
		topic.Partitions = append(topic.Partitions,
			&metadata.Partition{Leader: 1, LeaderBrokerEpoch: 1, Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2, 3}})
	}
	draft.SetTopic(topic)
	r.publish(draft)
	r.now = r.now.Add(newLeadershipWindow)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) boot(id int32, disk *vfs.Mem) {
	settings := map[string]string{"node.id": strconv.Itoa(int(id)), "log.dirs": "/data", "broker.rack": "rack" + strconv.Itoa(int(id))}
	for name, value := range r.settings {
		settings[name] = value
	}
	cfg, err := config.FromMap(settings)
	r.must(err)
	now := func() time.Time { return r.now }
	store, err := storage.Open(storage.Options{Config: cfg, FS: disk, Now: now, Limits: storage.SmallLimits()})
	r.must(err)
	r.must(store.Stamp("cluster"))
	var sessions int32
	r.nodes[id] = &rigNode{disk: disk, store: store, Manager: NewManager(Options{
		Config: cfg, Store: store, Logger: zap.NewNop(), Now: now, Random: func() int32 { sessions++; return sessions },
	})}
}

func (r *rig) publish(draft *metadata.Draft) {
	r.image = draft.Done()
	for id, node := range r.nodes {
		node.Apply(r.image, r.image.Brokers[id].Epoch)
	}
}

func (r *rig) change(edit func(*metadata.Partition)) *metadata.Partition {
	state := *r.image.Partition(testPartition)
	state.PartitionEpoch++
	edit(&state)
	draft := r.image.Edit()
	draft.SetPartition(testPartition, &state)
	r.publish(draft)
	return &state
}

func (r *rig) setISR(isr ...int32) { r.change(func(p *metadata.Partition) { p.ISR = isr }) }

func (r *rig) elect(leader int32) {
	r.change(func(p *metadata.Partition) {
		p.Leader, p.LeaderBrokerEpoch = leader, r.image.Brokers[leader].Epoch
		p.LeaderEpoch++
	})
}

// crash cuts the node's power and starts it again under a new registration.
func (r *rig) crash(id int32) {
	r.boot(id, r.nodes[id].disk.PowerCut())
	broker := *r.image.Brokers[id]
	broker.Epoch += 10
	draft := r.image.Edit()
	draft.SetBroker(id, &broker)
	r.publish(draft)
}

func (r *rig) replica(id int32) *Partition { return r.nodes[id].Partition(testPartition) }

func (r *rig) leader() int32 { return r.image.Partition(testPartition).Leader }

type result struct{ err error }

func (r *result) Done(err error) { r.err = err }

func batchOf(header protocol.BatchHeader, value string) protocol.Batch {
	var builder protocol.BatchBuilder
	builder.Reset(header)
	builder.Add(1, nil, []byte(value))
	return builder.Finish()
}

func (r *rig) appendTo(p *Partition, batch protocol.Batch, all bool) *result {
	outcome := &result{errPending}
	_, err := p.Append(batch, AppendOptions{
		Origin: producers.FromClient, AllReplicas: all, LeaderEpoch: -1, Waiter: outcome, Deadline: r.now.Add(time.Hour),
	})
	if err != nil {
		outcome.err = err
	}
	return outcome
}

func (r *rig) produce(value string, all bool) *result {
	return r.appendTo(r.replica(r.leader()), batchOf(protocol.BatchHeader{ProducerID: -1}, value), all)
}

func (r *rig) sync(ids ...int32) {
	for _, id := range ids {
		r.nodes[id].store.Commit()
	}
}

// finish returns the fetch's response as a client would decode it.
func (r *rig) finish(fetch *Fetch) *kmsg.FetchResponse {
	records := fetch.Records
	for _, topic := range fetch.Response.Topics {
		for i := range topic.Partitions {
			for _, span := range records[0] {
				data := span.Bytes
				if span.File != nil {
					data = make([]byte, span.Length)
					_, err := span.File.ReadAt(data, span.Offset)
					r.must(err)
				}
				topic.Partitions[i].RecordBatches = append(topic.Partitions[i].RecordBatches, data...)
				span.Release()
			}
			records = records[1:]
		}
	}
	resp := &kmsg.FetchResponse{Version: fetch.Response.Version}
	r.must(resp.ReadFrom(fetch.Response.AppendTo(nil)))
	fetch.Close()
	return resp
}

// pull makes each follower exchange one fetch with the leader, which answers without waiting.
func (r *rig) pull(ids ...int32) {
	for _, id := range ids {
		for _, fetcher := range r.nodes[id].Fetchers() {
			req, _ := fetcher.NextRequest(r.now)
			if req == nil {
				continue
			}
			req.MaxWaitMillis = 0
			fetch := r.nodes[fetcher.Leader].BeginFetch(req, anyone, true, r.now)
			fetch.Poll(r.now)
			fetcher.Handle(r.finish(fetch), r.now)
		}
	}
}

// settle lets the leader and the given followers run until they agree.
func (r *rig) settle(ids ...int32) {
	for range 8 {
		r.now = r.now.Add(20 * time.Millisecond)
		r.sync(r.leader())
		r.pull(ids...)
		r.sync(ids...)
	}
}

func (r *rig) advance(d time.Duration) {
	r.nodes[r.leader()].Tick(r.now)
	r.now = r.now.Add(d)
	r.nodes[r.leader()].Tick(r.now)
}

// proposal takes the leader's one ISR change, which must be to the given members.
func (r *rig) proposal(want ...int32) ISRChanges {
	r.t.Helper()
	batch := r.nodes[r.leader()].TakeISRChanges()
	var got []int32
	for _, change := range batch.Changes {
		for _, member := range change.ISR {
			got = append(got, member.ID)
		}
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("proposed ISR %v, want %v", got, want)
	}
	return batch
}

func (r *rig) answer(batch ISRChanges, err error) {
	r.nodes[r.leader()].FinishISRChanges(batch, []controller.ISRResult{{Err: err, State: r.image.Partition(testPartition)}}, nil)
}

func (r *rig) expect(outcome *result, want error) {
	r.t.Helper()
	if !errors.Is(outcome.err, want) {
		r.t.Fatalf("the write ended with %v, want %v", outcome.err, want)
	}
}

func (r *rig) expectWatermark(id int32, want int64) {
	r.t.Helper()
	if got := r.replica(id).log.Offsets().HighWatermark; got != want {
		r.t.Fatalf("node %d has high watermark %d, want %d", id, got, want)
	}
}

func (r *rig) expectLog(want string, ids ...int32) {
	r.t.Helper()
	for _, id := range ids {
		var got bytes.Buffer
		log := r.replica(id).log
		r.must(log.Scan(log.Offsets().Start, log.Offsets().End, func(b protocol.Batch) error {
			return b.EachRecord(func(record protocol.Record) error { got.Write(record.Value); return nil })
		}))
		if got.String() != want {
			r.t.Fatalf("node %d holds %q, want %q", id, &got, want)
		}
	}
}

// consumerFetch asks for the given offsets of partitions 0, 1 and so on.
func consumerFetch(offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes = 17, 1
	topic := kmsg.FetchRequestTopic{TopicID: testTopic}
	for i, offset := range offsets {
		at := kmsg.NewFetchRequestTopicPartition()
		at.Partition, at.FetchOffset, at.PartitionMaxBytes = int32(i), offset, 1<<20
		topic.Partitions = append(topic.Partitions, at)
	}
	req.Topics = []kmsg.FetchRequestTopic{topic}
	return req
}

func (r *rig) consume(id int32, req *kmsg.FetchRequest) *kmsg.FetchResponse {
	r.t.Helper()
	fetch := r.nodes[id].BeginFetch(req, anyone, false, r.now)
	if !fetch.Poll(r.now) {
		r.t.Fatal("the fetch waits")
	}
	return r.finish(fetch)
}
