package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

const (
	fetchBytes     = 8 << 20
	partitionBytes = 2 << 20
	// Every fetch names every partition, so a trickle is gathered rather than sent batch by batch.
	gatherBytes = 256 << 10
	gatherTime  = 200 * time.Millisecond
)

// route is a cursor, and the epoch in which a broker of the source leads its partition.
type route struct {
	*cursor
	sourceEpoch int32
}

// fetcher copies a fixed set of partitions from one broker of the source.
type fetcher struct {
	link   *link
	broker *kgo.Broker
	routes []route
	cancel context.CancelFunc
	done   chan struct{}
}

func (l *link) startFetcher(broker int32, routes []route) *fetcher {
	ctx, cancel := context.WithCancel(l.ctx)
	f := &fetcher{link: l, broker: l.from.Broker(int(broker)), routes: routes, cancel: cancel, done: make(chan struct{})}
	queue := make([]*cursor, len(routes))
	for i, r := range routes {
		if queue[i] = r.cursor; r.sourceEpoch != r.cursor.sourceEpoch {
			r.cursor.sourceEpoch = r.sourceEpoch
			r.learn(func(k *knowledge) { k.verified = false })
		}
	}
	go func() {
		defer close(f.done)
		f.run(ctx, queue)
	}()
	return f
}

func (f *fetcher) stop() {
	f.cancel()
	<-f.done
}

func (f *fetcher) run(ctx context.Context, queue []*cursor) {
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, gatherTime) {
		ready, held := f.prepare(queue)
		if len(ready) == 0 {
			async.Sleep(ctx, pause)
			continue
		}
		wait := gatherTime
		if held { // Their replicas need no more than moments.
			wait = pause
		}
		served := f.fetch(ctx, ready, wait)
		if len(served) == 0 {
			continue
		}
		// A reply is filled in the order asked, so those that were served go to the back.
		pause = time.Millisecond / 2
		slices.SortStableFunc(queue, func(a, b *cursor) int { return served[a] - served[b] })
	}
}

func (f *fetcher) prepare(queue []*cursor) (ready []*cursor, anyHeld bool) {
	now := f.link.Now()
	for _, c := range queue {
		if now.Before(c.retryAt) || c.fault() != nil {
			continue
		}
		switch held, err := c.prepare(); {
		case err != nil:
			f.link.fail(c, err)
		case held:
			anyHeld = true
		default:
			ready = append(ready, c)
		}
	}
	return ready, anyHeld
}

// sourcePartition names a partition in a reply: by its topic's ID from Fetch v13, and before by name.
type sourcePartition struct {
	name  string
	id    protocol.TopicID
	index int32
}

// fetch makes one request, and returns a 1 for each cursor that moved.
func (f *fetcher) fetch(ctx context.Context, cursors []*cursor, wait time.Duration) (served map[*cursor]int) {
	req := fetchRequest(cursors, wait)
	resp, err := req.RequestWith(ctx, f.broker)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if ctx.Err() != nil {
		return nil
	}
	asked := make(map[sourcePartition]*cursor, len(cursors))
	for _, c := range cursors {
		switch {
		case err != nil:
			f.link.fail(c, fmt.Errorf("the source does not answer: %w", err))
		case resp.Version >= 13:
			asked[sourcePartition{id: c.mirror.TopicID, index: c.id.Index}] = c
		default:
			asked[sourcePartition{name: c.topic, index: c.id.Index}] = c
		}
	}
	if err != nil {
		return nil
	}
	served, first := map[*cursor]int{}, resp.ThrottleMillis == 0
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			reply := fetched{&topic.Partitions[i], first}
			first = first && len(reply.RecordBatches) == 0
			if c := asked[sourcePartition{topic.Topic, topic.TopicID, reply.Partition}]; c != nil && f.accept(ctx, c, reply) {
				served[c] = 1
			}
		}
	}
	return served
}

func fetchRequest(cursors []*cursor, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest() // a consumer's, without a session, that sees open transactions too
	req.ReplicaID, req.MaxWaitMillis, req.MinBytes, req.MaxBytes = -1, int32(wait.Milliseconds()), gatherBytes, fetchBytes
	for _, c := range cursors {
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != c.topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: c.topic, TopicID: c.mirror.TopicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = c.id.Index, c.sourceEpoch, c.asked, partitionBytes
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	return req
}

func (f *fetcher) accept(ctx context.Context, c *cursor, reply fetched) (progressed bool) {
	l := f.link
	if len(reply.RecordBatches) > 0 && l.Node.Throttle(ctx) != nil {
		return false // The fetcher is stopping.
	}
	progressed, err := c.accept(reply, l.Replicas.Config().SocketRequestMaxBytes, l.Now())
	if errors.Is(err, errOutOfRange) {
		err = f.explain(ctx, c)
	}
	if err != nil && ctx.Err() == nil {
		l.fail(c, err)
	}
	return progressed
}

func (f *fetcher) explain(ctx context.Context, c *cursor) error {
	start, err := f.listOffset(ctx, c, replication.Earliest)
	if err != nil {
		return err
	}
	// A new leader whose watermark lags refuses this, so the answer is never below what it has shown.
	end, err := f.listOffset(ctx, c, replication.Latest)
	if err != nil {
		return err
	}
	skipped, err := c.explain(start, end)
	if skipped > 0 && err == nil {
		f.link.Logger.Warn("skipping records that the source deleted before they were copied", zap.String("topic", c.topic),
			zap.Int32("partition", c.id.Index), zap.Int64("from", start-skipped), zap.Int64("to", start-1))
	}
	return err
}

func (f *fetcher) listOffset(ctx context.Context, c *cursor, which int64) (offset int64, err error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.Topics = -1, []kmsg.ListOffsetsRequestTopic{{
		Topic: c.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: c.id.Index, CurrentLeaderEpoch: c.sourceEpoch, Timestamp: which}},
	}}
	resp, err := req.RequestWith(ctx, f.broker)
	if err == nil && (len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1) {
		err = errors.New("its answer is for other partitions")
	}
	if err == nil {
		offset, err = resp.Topics[0].Partitions[0].Offset, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}
	if err == nil && offset < 0 {
		err = kerr.OffsetNotAvailable
	}
	if err != nil {
		return 0, fmt.Errorf("the source cannot say where its log starts and ends: %w", err)
	}
	return offset, nil
}
