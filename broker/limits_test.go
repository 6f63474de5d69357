package broker

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

var plainHeader = protocol.BatchHeader{ProducerID: -1}

func TestStalledLargeRequestYieldsItsMemoryToOthers(t *testing.T) {
	t.Parallel()
	n := startNode(t, map[string]string{"socket.request.max.bytes": "1000000", "queued.max.request.bytes": "1000000"})
	n.createTopic("t", 1, nil)
	frame := frameOf(produceRequest("t", batchOf(plainHeader, 0, make([]byte, 600_000))))
	stalled := n.connect()
	must(stalled.Write(frame[:100]))
	eventually(t, "the stalled request holds memory", func() bool { return n.budget.largeFrames.Used() > 0 })
	check(t, n.connect().exchange(frame))
	stalled.expectClosedBy(frame[100:])
}

func TestRequestThatWouldSwellInMemoryIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	const many = maxRequestEntries + 1
	for name, req := range map[string]kmsg.Request{
		"topics to write":     &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, many)},
		"partitions to write": produceRequest("t", make([]protocol.Batch, many)...),
		"keys":                &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, many)},
		"bytes":               &kmsg.SyncGroupRequest{GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: make([]byte, maxRecordlessRequest)}}},
		"partitions that each repeat a long name": &kmsg.ElectLeadersRequest{
			Topics: []kmsg.ElectLeadersRequestTopic{{Topic: strings.Repeat("x", 32_000), Partitions: make([]int32, 2500)}},
		},
	} {
		t.Run(name, func(t *testing.T) { wire{n.connect(), t}.expectClosedBy(frameOf(req)) })
	}
	for _, version := range []int16{3, 9, 13} {
		req := produceRequest("t", slices.Repeat([]protocol.Batch{make([]byte, 1000)}, 1000)...)
		req.Version, req.TransactionID = version, new("id")
		req.Topics[0].Partitions[0].UnknownTags.Set(7, []byte("tag"))
		req.Topics = append(req.Topics, req.Topics[0])
		check(t, n.connect().exchange(frameOf(req)))
	}
	check(t, n.connect().exchange(frameOf(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 20_000)})))
}

func TestCompressedBatchesCannotSwellARequestWithoutBound(t *testing.T) {
	t.Parallel()
	n := startNode(t, map[string]string{"socket.request.max.bytes": "1000000"})
	n.createTopic("t", 1, map[string]string{"compression.type": "uncompressed"})
	nextYear := time.Now().AddDate(1, 0, 0).UnixMilli()
	for _, c := range []struct {
		batch protocol.Batch
		first error
	}{
		{batchOf(plainHeader, 0, make([]byte, 200_000)), nil},
		{batchOf(plainHeader, nextYear, make([][]byte, 1000)...), kerr.InvalidTimestamp},
	} {
		req := produceRequest("t", slices.Repeat([]protocol.Batch{must(c.batch.Recompress(protocol.CodecZstd))}, 20)...)
		results := n.connect().ask(req).(*kmsg.ProduceResponse).Topics[0].Partitions
		first, last := results[0].ErrorCode, results[len(results)-1].ErrorCode
		if first != protocol.CodeOf(c.first) || !kerr.IsRetriable(kerr.ErrorForCode(last)) {
			t.Errorf("the first batch got error %d and the last %d, want %v and one to retry", first, last, c.first)
		}
	}
}
