package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// shape is a kind of traffic.
type shape struct {
	name                    string
	partitions, connections int
	batches, records        int // in one request, and in one batch
	valueSize, keySize      int
	codec                   int // an index of harness.Codecs
	acks                    acks
	topicSettings           harness.Props
	// The ratios to reach: records per CPU-second, records per second on one node, and the same
	// when both brokers sync.
	cpuTarget, rateTarget, syncTarget float64
}

// acks is whose word a producer waits for. As with real clients, only allAcks is idempotent.
type acks int

const (
	allAcks acks = iota
	leaderAck
	noAck
)

func (a acks) String() string { return [...]string{"acks=all", "acks=1", "acks=0"}[a] }
func (a acks) onWire() int16  { return [...]int16{-1, 1, 0}[a] }

var (
	bulk = shape{name: "bulk", partitions: 12, connections: 4, batches: 1, records: 100, valueSize: 1000, cpuTarget: 2.5, rateTarget: 1.5, syncTarget: 3}
	tiny = shape{name: "tiny", partitions: 12, connections: 32, batches: 1, records: 1, valueSize: 200, cpuTarget: 3, rateTarget: 2, syncTarget: 10}
	wide = shape{name: "wide", partitions: 1000, connections: 8, batches: 100, records: 2, valueSize: 200, cpuTarget: 4, rateTarget: 2, syncTarget: 10}
)

// parseShape reads a shape's name, or partitions:connections:batches:records:bytes:codec.
func parseShape(text string) (shape, error) {
	for _, s := range append(sweptShapes(), bulk, tiny, wide) {
		if s.name == text {
			return s, nil
		}
	}
	s := shape{name: text, cpuTarget: usualTarget, rateTarget: usualTarget, syncTarget: usualTarget}
	var codec string
	_, err := fmt.Sscanf(text, "%d:%d:%d:%d:%d:%s", &s.partitions, &s.connections, &s.batches, &s.records, &s.valueSize, &codec)
	if s.codec = slices.Index(harness.Codecs, codec); err != nil || s.codec < 0 || min(s.partitions, s.connections, s.batches, s.records, s.valueSize) < 1 {
		return s, fmt.Errorf("shape %q is not bulk, tiny, wide, a shape of the sweep or partitions:connections:batches:records:bytes:codec, with a codec among %s",
			text, strings.Join(harness.Codecs, ", "))
	}
	return s, nil
}

// newBatch returns a batch of this shape. Its keys are random, and so are its values unless it has a codec.
func (s shape) newBatch() harness.Batch {
	records := make([]kmsg.Record, s.records)
	newValue := randomBytes
	if s.codec != 0 {
		newValue = newEvents().next
	}
	for i := range records {
		records[i].Value = newValue(s.valueSize)
		if s.keySize > 0 {
			records[i].Key = randomBytes(s.keySize)
		}
	}
	return harness.NewBatch(time.Now().UnixMilli(), records...).Compressed(s.codec)
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	rand.Read(data)
	return data
}
