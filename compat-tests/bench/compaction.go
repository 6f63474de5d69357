package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// One partition gets every key forty times, in about 430 MB.
const (
	compactedKeys      = 50_000
	compactedRecords   = 40 * compactedKeys
	recordsPerKeyBatch = 500
)

var compactionRate = rateOf("MiB removed per second")

// compaction fills a partition, turns compaction on, and times the log's shrinking to a tenth.
func (b *bench) compaction() error {
	return b.onWarmNode("2,000,000 records of 50,000 keys", compactionRate, 1, func(t *topic) (float64, error) {
		if err := errors.Join(t.set("segment.bytes", "16777216"), t.fillWithKeys()); err != nil {
			return 0, err
		}
		if _, err := t.on.settle(); err != nil {
			return 0, err
		}
		before, err := t.size()
		if err != nil {
			return 0, err
		}
		start, after := time.Now(), before
		if err := t.set("cleanup.policy", "compact"); err != nil {
			return 0, err
		}
		err = harness.Poll(harness.Patience, func() (err error) {
			if after, err = t.size(); err == nil && after > before/10 {
				err = fmt.Errorf("the log has gone only from %d to %d bytes", before, after)
			}
			return err
		})
		return mebibytes(before-after) / time.Since(start).Seconds(), err
	})
}

func (t *topic) fillWithKeys() (err error) {
	conn, err := dial(t.on.Nodes[0].Addr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	var batches [][]byte
	for first := 0; first < compactedKeys; first += recordsPerKeyBatch {
		records := make([]kmsg.Record, recordsPerKeyBatch)
		for i := range records {
			records[i] = kmsg.Record{Key: fmt.Append(nil, "key", first+i), Value: randomBytes(200)}
		}
		batches = append(batches, harness.NewBatch(time.Now().UnixMilli(), records...).Bytes())
	}
	var response kmsg.ProduceResponse
	for i := range compactedRecords / recordsPerKeyBatch {
		request := &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
			TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batches[i%len(batches)]}},
		}}}
		if err := conn.call(request, &response); err != nil {
			return err
		}
	}
	return t.holds(compactedRecords)
}
