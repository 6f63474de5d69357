package wire

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestAcksZeroGetsNoReply(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	silent := tp.produceRequest(0, h.Values("a").Bytes())
	silent.Acks = 0
	h.Begin(t, tp.conn, produceVersion, silent)
	require.EqualValues(t, 1, tp.append(0, h.Values("b")))
}

func TestFailedAcksZeroWriteClosesTheConnection(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	request := tp.produceRequest(7, h.Values("a").Bytes())
	request.Acks = 0
	requireClosedAfter(t, tp.conn, produceVersion, request)
}

func TestUnknownAcksValueIsRefused(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	for _, acks := range []int16{2, -2} {
		request := tp.produceRequest(0, h.Values("a").Bytes())
		request.Acks = acks
		h.RequireCode(t, kerr.InvalidRequiredAcks, h.Do(t, tp.conn, produceVersion, request).Topics[0].Partitions[0].ErrorCode)
	}
	require.EqualValues(t, 0, tp.append(0, h.Values("first")))
}

func TestBadBatchAppendsNothing(t *testing.T) {
	c := shared(t)
	good := h.Values("a", "b")
	changed := func(change func(*h.Batch)) []byte {
		batch := good
		change(&batch)
		return batch.Bytes()
	}
	flipped := good.Bytes()
	flipped[len(flipped)-2] ^= 1
	for name, bad := range map[string]struct {
		want    *kerr.Error
		records []byte
	}{
		"no batch":        {kerr.InvalidRecord, []byte{}},
		"two batches":     {kerr.InvalidRecord, slices.Concat(good.Bytes(), good.Bytes())},
		"cut batch":       {kerr.InvalidRecord, good.Bytes()[:65]},
		"magic 1":         {kerr.InvalidRecord, changed(func(b *h.Batch) { b.Magic = 1 })},
		"no records":      {kerr.InvalidRecord, h.Values().Bytes()},
		"base offset":     {kerr.InvalidRecord, changed(func(b *h.Batch) { b.FirstOffset = 5 })},
		"last delta":      {kerr.InvalidRecord, changed(func(b *h.Batch) { b.LastOffsetDelta = 2 })},
		"control flag":    {kerr.InvalidRecord, changed(func(b *h.Batch) { b.Attributes |= h.ControlBit })},
		"missing record":  {kerr.InvalidRecord, changed(func(b *h.Batch) { b.NumRecords, b.LastOffsetDelta = 3, 2 })},
		"surplus record":  {kerr.InvalidRecord, changed(func(b *h.Batch) { b.NumRecords, b.LastOffsetDelta = 1, 0 })},
		"no sequence":     {kerr.InvalidRecord, good.From(1, 0, -1).Bytes()},
		"wrong checksum":  {kerr.CorruptMessage, flipped},
		"larger than max": {kerr.MessageTooLarge, h.Values(strings.Repeat("x", 1000)).Bytes()},
	} {
		t.Run(name, func(t *testing.T) {
			tp := newTopic(t, c, 1, "max.message.bytes=1000")
			tp.refuses(bad.want, bad.records)
			require.EqualValues(t, 0, tp.append(0, good))
		})
	}
}

func TestCompactedTopicRefusesNullKeysAndNamesTheRecord(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "cleanup.policy=compact")
	batch := h.NewBatch(time.Now().UnixMilli(), kmsg.Record{Key: []byte{}}, kmsg.Record{Value: []byte("keyless")})
	for codec, name := range h.Codecs {
		reply := tp.refuses(kerr.InvalidRecord, batch.Compressed(codec).Bytes(), name)
		require.Len(t, reply.ErrorRecords, 1)
		require.EqualValues(t, 1, reply.ErrorRecords[0].RelativeOffset)
	}
}

func TestSizeLimitAppliesAfterRecompression(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "max.message.bytes=1000", "compression.type=uncompressed")
	tp.refuses(kerr.MessageTooLarge, h.Values(strings.Repeat("x", 5000)).Compressed(gzip).Bytes())
}

func TestBatchOfExactlyTheSizeLimitIsAccepted(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "max.message.bytes=1000")
	overhead := len(h.Values(strings.Repeat("x", 900)).Bytes()) - 900
	tp.append(0, h.Values(strings.Repeat("x", 1000-overhead)))
	tp.refuses(kerr.MessageTooLarge, h.Values(strings.Repeat("x", 1001-overhead)).Bytes())
}

func TestWrongMaxTimestampIsCorrected(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "retention.ms=-1")
	for codec, name := range h.Codecs {
		for _, claimed := range []int64{-1, 1000, 9000} {
			batch := stamped(1000, 3000, 2000).Compressed(codec)
			batch.MaxTimestamp = claimed
			require.EqualValues(t, 3000, tp.batchesFrom(tp.append(0, batch))[0].MaxTimestamp, "%s, claiming %d", name, claimed)
		}
	}
}

func TestTimestampOutsideTheAllowedRangeFailsTheBatch(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "message.timestamp.before.max.ms=3600000", "message.timestamp.after.max.ms=3600000")
	now, twoHours := time.Now().UnixMilli(), (2 * time.Hour).Milliseconds()
	for codec, name := range h.Codecs {
		tp.refuses(kerr.InvalidTimestamp, stamped(now, now-twoHours).Compressed(codec).Bytes(), name)
		tp.refuses(kerr.InvalidTimestamp, stamped(now, now+twoHours).Compressed(codec).Bytes(), name)
		tp.append(0, stamped(-1).Compressed(codec))
	}
}

func TestLogAppendTimeReplacesTheProducersTime(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "message.timestamp.type=LogAppendTime")
	for codec, name := range h.Codecs {
		reply := tp.produce(0, stamped(1000, 2000).Compressed(codec).Bytes())
		require.WithinDuration(t, time.Now(), time.UnixMilli(reply.LogAppendTime), time.Hour, name)
		stored := tp.batchesFrom(reply.BaseOffset)[0]
		require.NotZero(t, stored.Attributes&h.LogAppendTimeBit, name)
		require.Equal(t, reply.LogAppendTime, stored.MaxTimestamp, name)
	}
}

func TestRecordsComeBackExactly(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	batch := h.NewBatch(time.Now().UnixMilli(),
		kmsg.Record{},
		kmsg.Record{Key: []byte{}, Value: []byte{}},
		kmsg.Record{Key: []byte{0, 0xff}, Value: []byte(strings.Repeat(rand.Text(), 20_000)), TimestampDelta64: -5},
		kmsg.Record{Headers: []kmsg.Header{{Key: "twice", Value: []byte("a")}, {Key: "twice"}, {Key: "", Value: []byte{}}}},
	)
	want, err := batch.Decode()
	require.NoError(t, err)
	for codec, name := range h.Codecs {
		stored := tp.batchesFrom(tp.append(0, batch.Compressed(codec)))[0]
		require.Equal(t, name, stored.Codec())
		got, err := stored.Decode()
		require.NoError(t, err)
		require.Equal(t, want, got, name)
	}
}

func TestClientsCannotWriteToInternalTopics(t *testing.T) {
	c := shared(t)
	c.Coordinator(t, h.Name(t))
	offsets := &topic{t: t, name: "__consumer_offsets"}
	_, offsets.addr = c.Leader(t, offsets.name, 0)
	offsets.reconnect()
	keyed := h.NewBatch(time.Now().UnixMilli(), kmsg.Record{Key: []byte("k")})
	h.RequireCode(t, kerr.InvalidTopicException, offsets.produce(0, keyed.Bytes()).ErrorCode)
}
