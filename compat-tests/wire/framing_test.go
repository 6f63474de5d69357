package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func requireClosed(t *testing.T, conn *h.Conn) {
	t.Helper()
	frame, err := conn.ReadFrame()
	require.True(t, errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET),
		"want a closed connection, got %x and the error %v", frame, err)
}

func requireClosedAfter(t *testing.T, conn *h.Conn, version int16, request kmsg.Request) {
	t.Helper()
	request.SetVersion(version)
	_, err := conn.Send(request)
	require.NoError(t, err)
	requireClosed(t, conn)
}

func TestPipelinedRequestsWaitBehindAWaitingFetch(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	waiting := tp.fetchRequest(0)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 300
	fetched := h.Begin(t, tp.conn, fetchVersion, waiting)
	first := h.Begin(t, tp.conn, produceVersion, tp.produceRequest(0, h.Values("a").Bytes()))
	between := h.Begin(t, tp.conn, listOffsetsVersion, tp.listOffsetsRequest(0, latest))
	second := h.Begin(t, tp.conn, produceVersion, tp.produceRequest(0, h.Values("b").Bytes()))

	require.Empty(t, fetched().Topics[0].Partitions[0].RecordBatches, "the later write overtook the fetch")
	require.EqualValues(t, 0, first().Topics[0].Partitions[0].BaseOffset)
	require.EqualValues(t, 1, between().Topics[0].Partitions[0].Offset)
	require.EqualValues(t, 1, second().Topics[0].Partitions[0].BaseOffset)
}

func TestPipelinedRequestsWaitBehindAWaitingJoin(t *testing.T) {
	g := newGroup(t, shared(t))
	old, joiner := g.stableMember(), g.newMember()
	joined := joiner.beginJoin()
	described := h.Begin(t, joiner.conn, 5, &kmsg.DescribeGroupsRequest{Groups: []string{g.name}})
	g.awaitState("PreparingRebalance")
	old.join()
	h.RequireCode(t, nil, joined().ErrorCode)
	require.Equal(t, "CompletingRebalance", described().Groups[0].State)
}

func TestManyPipelinedWritesKeepTheirOrder(t *testing.T) {
	tp := newTopic(t, shared(t), 2)
	var replies []func() *kmsg.ProduceResponse
	for i := range 200 {
		request := tp.produceRequest(int32(i%2), h.Values("v").Bytes())
		request.Acks = []int16{-1, 1, 1}[i%3]
		replies = append(replies, h.Begin(t, tp.conn, produceVersion, request))
	}
	for i, reply := range replies {
		require.EqualValues(t, i/2, reply().Topics[0].Partitions[0].BaseOffset)
	}
}

func TestRequestSentByteByByteIsAnswered(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	request := tp.produceRequest(0, h.Values("a").Bytes())
	request.Version = produceVersion
	frame, id := tp.conn.Frame(request)
	for piece := range slices.Chunk(frame, 1) {
		_, err := tp.conn.Write(piece)
		require.NoError(t, err)
	}
	_, err := tp.conn.Receive(request, id)
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, values(t, tp.fetch(0).RecordBatches))
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	length := func(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
	framed := func(body ...byte) []byte { return append(length(int32(len(body))), body...) }
	request := func(key kmsg.Key, version byte, rest ...byte) []byte {
		return framed(append([]byte{byte(key >> 8), byte(key), 0, version, 0, 0, 0, 1, 0xff, 0xff}, rest...)...)
	}
	produce := tp.produceRequest(0, h.Values("a").Bytes())
	produce.Version = produceVersion
	whole, _ := tp.conn.Frame(produce)

	for name, frame := range map[string][]byte{
		"negative length":           length(-1),
		"length over the limit":     length(100<<20 + 1),
		"largest length":            length(math.MaxInt32),
		"HTTP":                      []byte("GET / HTTP/1.1\r\n\r\n"),
		"empty frame":               framed(),
		"half a header":             framed(0, 3, 0),
		"client ID past the end":    framed(0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0xff),
		"unknown key":               request(9999, 0),
		"controller's key":          request(kmsg.Vote, 0, 0),
		"version too new":           request(kmsg.Metadata, 99, 0, 0, 0, 0),
		"version removed":           request(kmsg.Fetch, 0, make([]byte, 16)...),
		"missing body":              request(kmsg.Metadata, 1),
		"array longer than frame":   request(kmsg.Metadata, 1, 0x7f, 0xff, 0xff, 0xff),
		"endless header tag count":  request(kmsg.Metadata, 12, 0xff, 0xff, 0xff, 0xff, 0x07),
		"endless trailer tag count": request(kmsg.Metadata, 12, 0, 1, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x07),
		"cut Produce":               framed(whole[4 : len(whole)-20]...),
	} {
		t.Run(name, func(t *testing.T) {
			conn := h.Connect(t, tp.addr)
			_, err := conn.Write(frame)
			require.NoError(t, err)
			requireClosed(t, conn)
		})
	}
	require.EqualValues(t, 0, tp.append(0, h.Values("first")))
}

// KAFKA-18646: some clients cannot read null here.
func TestFetchedRecordsAreEmptyNeverNull(t *testing.T) {
	tp := newTopic(t, shared(t), 2)
	for _, version := range []int16{4, 11, 12, 17} {
		const idle, outOfRange, noSuchPartition = 0, 99, 0
		partitions := h.Do(t, tp.conn, version, tp.fetchRequest(idle, outOfRange, noSuchPartition)).Topics[0].Partitions
		require.Len(t, partitions, 3)
		for _, p := range partitions {
			require.Equal(t, []byte{}, p.RecordBatches, "v%d, partition %d", version, p.Partition)
		}
	}
}

func TestFailedPartitionKeepsItsEntryWithMinusOnes(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	const missing = 7

	write := tp.produceRequest(missing, h.Values("a").Bytes())
	write.Topics[0].Partitions = append(write.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Records: h.Values("b").Bytes()})
	written := h.Do(t, tp.conn, produceVersion, write).Topics[0].Partitions
	require.Len(t, written, 2)
	for _, p := range written {
		require.EqualValues(t, -1, p.CurrentLeader.LeaderID)
		if p.Partition == missing {
			h.RequireCode(t, kerr.UnknownTopicOrPartition, p.ErrorCode)
			require.Equal(t, []int64{-1, -1, -1}, []int64{p.BaseOffset, p.LogAppendTime, p.LogStartOffset})
		} else {
			h.RequireCode(t, nil, p.ErrorCode)
		}
	}

	read := tp.fetchRequest(0)
	read.Topics[0].Partitions = append(read.Topics[0].Partitions, fetchPartition(missing, 0))
	fetched := h.Do(t, tp.conn, fetchVersion, read).Topics[0].Partitions
	require.Len(t, fetched, 2)
	for _, p := range fetched {
		require.Equal(t, []int32{-1, -1}, []int32{p.PreferredReadReplica, p.CurrentLeader.LeaderID})
		if p.Partition == missing {
			h.RequireCode(t, kerr.UnknownTopicOrPartition, p.ErrorCode)
			require.Equal(t, []int64{-1, -1, -1}, []int64{p.HighWatermark, p.LastStableOffset, p.LogStartOffset})
		} else {
			require.Equal(t, []string{"b"}, values(t, p.RecordBatches))
		}
	}

	listed := h.Do(t, tp.conn, listOffsetsVersion, tp.listOffsetsRequest(missing, latest)).Topics[0].Partitions[0]
	h.RequireCode(t, kerr.UnknownTopicOrPartition, listed.ErrorCode)
	require.Equal(t, []int64{missing, -1, -1, -1}, []int64{int64(listed.Partition), listed.Offset, listed.Timestamp, int64(listed.LeaderEpoch)})
}
