//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	h "github.com/weirmq/weir/compat-tests/harness"
	"github.com/weirmq/weir/simulator/history"
)

// deliveryLimit is high enough that faults never use up a record's deliveries.
const deliveryLimit = 25

var queueSettings = map[string]string{
	"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed",
	"share.delivery.count.limit": fmt.Sprint(deliveryLimit), "share.record.lock.duration.ms": "2000",
}

// shareGroup works the plain topic as a queue.
type shareGroup struct {
	*client
	id, topic string
	queues    []*history.Queue // by partition
	closing   sync.Map         // the offset of each partition's closing record
}

// consumeQueue runs members that come and go until the group has settled every record.
func consumeQueue(members int, live func(*shareGroup, context.Context, *rand.Rand) error) func(context.Context, *client) error {
	return func(ctx context.Context, c *client) error {
		if *earlier != "" { // A cluster that may yet roll back must not use what that release lacks.
			return nil
		}
		g := &shareGroup{client: c, id: c.name(c.id), topic: c.name(plain.name)}
		for index := range plain.partitions {
			g.queues = append(g.queues, c.history.NewQueue(partition{topic: g.topic, index: index}.String(), deliveryLimit))
		}
		if err := await(ctx, "the share group's settings", g.configure); err != nil {
			return err
		}
		crew, working := errgroup.WithContext(ctx)
		working, stop := context.WithCancel(working)
		defer stop()
		for member := range members {
			random := c.randomFor(fmt.Sprint(c.id, member))
			crew.Go(func() (err error) {
				for err == nil && pause(working, 100*time.Millisecond) {
					err = live(g, working, random)
				}
				return err
			})
		}
		for !g.drained(working) && pause(working, 300*time.Millisecond) {
		}
		if stop(); cmp.Or(crew.Wait(), ctx.Err()) != nil {
			return crew.Wait()
		}
		for index, q := range g.queues {
			closing, _ := g.closing.Load(int32(index))
			q.Drained(closing.(int64) + 1)
		}
		return await(ctx, "the share group's settings to be removed", func(ctx context.Context) error { return g.setAll(ctx, kmsg.IncrementalAlterConfigOpDelete) })
	}
}

func (g *shareGroup) setAll(ctx context.Context, op kmsg.IncrementalAlterConfigOp) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.id}
	for name, value := range queueSettings {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: &value})
	}
	reply, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(ctx, g.admin)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.Resources[0].ErrorCode)
}

// configure also creates the group, and returns once every node has its settings.
func (g *shareGroup) configure(ctx context.Context) error {
	if err := g.setAll(ctx, kmsg.IncrementalAlterConfigOpSet); err != nil {
		return err
	}
	for _, n := range g.nodes {
		reply, err := h.Ask(n.Addr, &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.id, ConfigNames: []string{"share.auto.offset.reset"},
		}}})
		if err != nil {
			return err
		}
		if described := reply.(*kmsg.DescribeConfigsResponse).Resources[0].Configs; len(described) == 0 || *described[0].Value != "earliest" {
			return fmt.Errorf("%s lacks them", n)
		}
	}
	reply, err := (&kmsg.ShareGroupHeartbeatRequest{GroupID: g.id, MemberID: "founder", SubscribedTopicNames: []string{g.topic}}).RequestWith(ctx, g.admin)
	if err == nil && (reply.Assignment == nil || len(reply.Assignment.TopicPartitions) == 0) {
		return errors.Join(errors.New("the first member has no partitions"), kerr.ErrorForCode(reply.ErrorCode))
	}
	return err
}

// drained reports whether the group's start has passed every closing record.
func (g *shareGroup) drained(ctx context.Context) bool {
	if _, closing := g.closing.Load(int32(0)); !closing {
		return false
	}
	reply, err := (&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: g.id}}}).RequestWith(ctx, g.admin)
	return err == nil && len(reply.Groups) == 1 && len(reply.Groups[0].Topics) == 1 &&
		!slices.ContainsFunc(reply.Groups[0].Topics[0].Partitions, func(p kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition) bool {
			closing, seen := g.closing.Load(p.Partition)
			return !seen || p.StartOffset <= closing.(int64)
		})
}

func (g *shareGroup) delivered(index int32, d history.Delivery) *history.Delivery {
	g.events.Info("delivered", "group", g.id, "partition", index, "offset", d.Offset, "member", d.Member, "count", d.Count)
	if isClosing(d.Record) {
		g.closing.Store(index, d.Offset)
	}
	return g.queues[index].Delivered(d)
}

// liveAsFranzGo is a real client. It fetches ahead, so only the completeness of its deliveries can be judged.
func (g *shareGroup) liveAsFranzGo(ctx context.Context, random *rand.Rand) error {
	member, err := g.fleet.client(kgo.ShareGroup(g.id), kgo.ConsumeTopics(g.topic))
	if err != nil {
		return err
	}
	defer member.Close()
	ctx, cancel := context.WithTimeout(ctx, between(random, 5*time.Second, 40*time.Second))
	defer cancel()
	for ctx.Err() == nil {
		member.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			g.queues[r.Partition].Judging(g.delivered(r.Partition, history.Delivery{Record: recordsOf([]*kgo.Record{r})[0]}), history.Accept)
			r.Ack(kgo.AckAccept)
		})
		pause(ctx, 100*time.Millisecond)
	}
	return nil
}

// worker speaks the protocol itself, so it knows when each fetch began and each verdict was confirmed. It stays with
// one node, leader or not, until something fails or it dies.
type worker struct {
	*shareGroup
	node   *kgo.Broker
	member string
	epoch  int32
	random *rand.Rand
	held   map[int32][]*history.Delivery
	gaps   map[int32][]int64 // acquired offsets that hold no record
}

func (g *shareGroup) liveAsWorker(ctx context.Context, random *rand.Rand) error {
	connection, err := g.fleet.client()
	if err != nil {
		return err
	}
	defer connection.Close()
	w := &worker{shareGroup: g, node: connection.Broker(int(pick(random, g.nodes).ID)), member: fmt.Sprint("w", random.Uint64()), random: random, gaps: map[int32][]int64{}}
	for end := time.Now().Add(between(random, time.Second, 8*time.Second)); time.Now().Before(end); {
		if err := w.exchange(ctx); err != nil {
			g.setback(g.id, err)
			break
		}
		thought := 200 * time.Millisecond
		if random.IntN(60) == 0 {
			thought = 4 * time.Second // Its locks may expire.
		}
		pause(ctx, between(random, 0, thought))
	}
	return nil
}

// exchange gives a verdict on all that the worker holds, and fetches more.
func (w *worker) exchange(ctx context.Context) error {
	topic := kmsg.ShareFetchRequestTopic{TopicID: w.topicIDs[w.topic]}
	asked := make([]history.Moment, len(w.queues))
	for index := range plain.partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: index, AcknowledgementBatches: w.judge(index)})
		asked[index] = w.queues[index].Now()
	}
	reply, err := (&kmsg.ShareFetchRequest{
		GroupID: &w.id, MemberID: &w.member, ShareSessionEpoch: w.epoch, Topics: []kmsg.ShareFetchRequestTopic{topic},
		MaxWaitMillis: 500, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 1 + w.random.Int32N(300), BatchSize: 20, ShareAcquireMode: int8(w.random.IntN(2)),
	}).RequestWith(ctx, w.node)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return err
	}
	judged, refused := w.held, 0
	w.epoch, w.held = w.epoch+1, map[int32][]*history.Delivery{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			w.events.Info("verdicts", "group", w.id, "partition", p.Partition, "member", w.member, "records", len(judged[p.Partition]), "code", p.AcknowledgeErrorCode)
			for i := 0; p.AcknowledgeErrorCode == 0 && i < len(judged[p.Partition]); i++ {
				w.queues[p.Partition].Confirmed(judged[p.Partition][i])
			}
			if p.ErrorCode != 0 {
				refused++
			}
			if err := w.receive(&p, asked[p.Partition]); err != nil {
				return err
			}
		}
	}
	if refused == len(w.queues) {
		return errors.New("the node leads none of the partitions")
	}
	return nil
}

func (w *worker) judge(index int32) (acks []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch) {
	for _, d := range w.held[index] {
		verdict := history.Accept
		if w.random.IntN(20) == 0 {
			verdict = history.Release
		}
		w.queues[index].Judging(d, verdict)
		acks = append(acks, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: d.Offset, LastOffset: d.Offset, AcknowledgeTypes: []int8{int8(verdict)}})
	}
	for _, offset := range w.gaps[index] {
		acks = append(acks, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: offset, LastOffset: offset, AcknowledgeTypes: []int8{0}})
	}
	delete(w.gaps, index)
	slices.SortFunc(acks, func(a, b kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return acks
}

func (w *worker) receive(p *kmsg.ShareFetchResponseTopicPartition, asked history.Moment) error {
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: p.Records}, kgo.DefaultDecompressor(), nil)
	records := recordsOf(got.Records)
	for _, acquired := range p.AcquiredRecords {
		for offset := acquired.FirstOffset; offset <= acquired.LastOffset && got.Err == nil; offset++ {
			if i, found := slices.BinarySearchFunc(records, offset, func(r history.Record, offset int64) int { return cmp.Compare(r.Offset, offset) }); found {
				w.held[p.Partition] = append(w.held[p.Partition],
					w.delivered(p.Partition, history.Delivery{Record: records[i], Member: w.member, Count: int(acquired.DeliveryCount), Asked: asked}))
			} else {
				w.gaps[p.Partition] = append(w.gaps[p.Partition], offset)
			}
		}
	}
	return got.Err
}
