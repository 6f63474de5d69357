package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// setWrite is one record on its way to each partition of a set.
type setWrite struct {
	*topicSet
	mu    sync.Mutex
	acked map[string][]bool
	left  int
	fault error // one that no retry mends
}

// writeOnce returns when every partition has acknowledged a record from all its in-sync replicas.
// Like a prober, it turns to a leader as soon as a node names one. It checks that each record follows
// all that were acknowledged before.
func (s *topicSet) writeOnce(limit time.Duration) error {
	w := &setWrite{topicSet: s, acked: map[string][]bool{}, left: len(s.names) * s.partitions}
	for _, name := range s.names {
		w.acked[name] = make([]bool, s.partitions)
	}
	live := slices.DeleteFunc(slices.Clone(s.on.Nodes), func(n *harness.Node) bool { return !n.Running() })
	err := harness.Poll(limit, func() error {
		err := harness.InParallel(len(live), func(i int) error { return w.attempt(live[i]) })
		if w.left == 0 || w.fault != nil {
			return nil
		}
		time.Sleep(probeInterval)
		return errors.Join(fmt.Errorf("%d partitions take no writes", w.left), err)
	})
	return errors.Join(err, w.fault)
}

// attempt writes to the waiting partitions that a node says it leads.
func (w *setWrite) attempt(n *harness.Node) error {
	listed, err := w.listedBy(n)
	request := w.requestFor(n.ID, listed)
	if err != nil || len(request.Topics) == 0 {
		return err
	}
	var response kmsg.ProduceResponse
	if err := ask(n.Addr, request, &response); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			end := &w.ends[t.Topic][p.Partition]
			switch refusal := kerr.ErrorForCode(p.ErrorCode); {
			case kerr.IsRetriable(refusal):
				err = refusal
			case refusal != nil:
				w.fault = fmt.Errorf("writing to %s-%d: %w", t.Topic, p.Partition, refusal)
			case p.BaseOffset < *end:
				w.fault = fmt.Errorf("%s-%d had acknowledged %d records, and now ends at %d", t.Topic, p.Partition, *end, p.BaseOffset)
			case !w.acked[t.Topic][p.Partition]:
				*end, w.acked[t.Topic][p.Partition] = p.BaseOffset+1, true
				w.left--
			default:
			}
		}
	}
	return err
}

func (w *setWrite) requestFor(leader int32, listed []kmsg.MetadataResponseTopic) *kmsg.ProduceRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	request := &kmsg.ProduceRequest{Version: 12, Acks: -1, TimeoutMillis: 30_000}
	record := harness.NewBatch(time.Now().UnixMilli(), kmsg.Record{Value: []byte("probe")}).Bytes()
	for _, t := range listed {
		writes := kmsg.ProduceRequestTopic{Topic: *t.Topic}
		for _, p := range t.Partitions {
			if p.Leader == leader && !w.acked[*t.Topic][p.Partition] {
				writes.Partitions = append(writes.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.Partition, Records: record})
			}
		}
		if writes.Partitions != nil {
			request.Topics = append(request.Topics, writes)
		}
	}
	return request
}
