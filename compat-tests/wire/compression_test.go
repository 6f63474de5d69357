package wire

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	rawsnappy "github.com/golang/snappy"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// Indexes of h.Codecs.
const gzip, snappy, lz4Codec, zstd = 1, 2, 3, 4

const xerialHeader = "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"

// lz4IndependentBlocks is a bit of the byte that follows an LZ4 frame's magic number.
const lz4IndependentBlocks = 0x20

func TestCompressedBatchMustHoldTheRecordsItClaims(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	for codec := gzip; codec <= zstd; codec++ {
		for _, claimed := range []int32{1, 3} {
			batch := h.Values("a", "b").Compressed(codec)
			batch.NumRecords, batch.LastOffsetDelta = claimed, claimed-1
			tp.refuses(kerr.InvalidRecord, batch.Bytes(), "%s, claiming %d", h.Codecs[codec], claimed)
		}
	}
}

func TestUndecodablePayloadAppendsNothing(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	for codec := range int16(h.CodecMask) {
		batch := h.Values("a", "b")
		batch.Attributes, batch.Records = codec+1, []byte("this is not compressed data")
		require.NotZero(t, tp.produce(0, batch.Bytes()).ErrorCode, "codec %d", codec+1)
	}
	require.EqualValues(t, 0, tp.append(0, h.Values("first")))
}

func TestCompressedRecordsAreRenumbered(t *testing.T) {
	h.WeirOnly(t, "Kafka means to renumber them, but fails with UNKNOWN_SERVER_ERROR")
	tp := newTopic(t, shared(t), 1)
	batch := h.Values("a", "b", "c")
	batch.Records = nil
	for _, value := range []string{"a", "b", "c"} {
		batch.Records = h.AppendRecord(batch.Records, kmsg.Record{Value: []byte(value)})
	}
	for codec := gzip; codec <= zstd; codec++ {
		records, err := tp.batchesFrom(tp.append(0, batch.Compressed(codec)))[0].Decode()
		require.NoError(t, err)
		for i, record := range records {
			require.EqualValues(t, i, record.OffsetDelta, h.Codecs[codec])
		}
	}
}

func TestSnappyIsAcceptedRawAndInXerialChunks(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	want := []string{strings.Repeat("a", 100), strings.Repeat("b", 100)}
	plain := h.Values(want...)
	chunked := []byte(xerialHeader)
	for chunk := range slices.Chunk(plain.Records, 50) {
		block := rawsnappy.Encode(nil, chunk)
		chunked = append(binary.BigEndian.AppendUint32(chunked, uint32(len(block))), block...)
	}
	for _, payload := range [][]byte{rawsnappy.Encode(nil, plain.Records), chunked} {
		batch := plain
		batch.Attributes, batch.Records = snappy, payload
		require.Equal(t, want, values(t, tp.fetch(tp.append(0, batch)).RecordBatches))
	}
}

func TestTopicCodecIsWrittenInTheFormJavaReads(t *testing.T) {
	c := shared(t)
	want := []string{strings.Repeat("several blocks ", 20_000), "b"}
	for codec, setting := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		tp := newTopic(t, c, 1, "compression.type="+setting)
		offset := tp.append(0, h.Values(want...).Compressed((codec+1)%len(h.Codecs)))
		require.Equal(t, want, values(t, tp.fetch(offset).RecordBatches))
		stored := tp.batchesFrom(offset)[0]
		require.Equal(t, h.Codecs[codec], stored.Codec())
		switch codec {
		case snappy:
			require.Equal(t, xerialHeader, string(stored.Records[:len(xerialHeader)]))
		case lz4Codec:
			require.NotZero(t, stored.Records[4]&lz4IndependentBlocks)
		}
	}
}

// Java consumers cannot read linked blocks, so one such batch would stop them for good.
func TestLZ4WithLinkedBlocksIsRefused(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	batch := h.Values("a", "b").Compressed(lz4Codec)
	const flagsAt, checksumAt = 4, 6
	batch.Records[flagsAt] &^= lz4IndependentBlocks
	// The library does not export its header checksum, so find the one byte that it accepts.
	for range 256 {
		if valid, err := lz4.ValidFrameHeader(batch.Records); valid && err == nil {
			require.NotZero(t, tp.produce(0, batch.Bytes()).ErrorCode)
			require.EqualValues(t, 0, tp.offsetAt(latest).Offset)
			return
		}
		batch.Records[checksumAt]++
	}
	t.Fatal("could not build a frame with linked blocks")
}

func TestZstdNeedsProduceV7(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "compression.type=zstd")
	write := tp.produceRequest(0, h.Values("a").Compressed(zstd).Bytes())
	h.RequireCode(t, kerr.UnsupportedCompressionType, h.Do(t, tp.conn, 6, write).Topics[0].Partitions[0].ErrorCode)
	h.RequireCode(t, nil, h.Do(t, tp.conn, 7, write).Topics[0].Partitions[0].ErrorCode)
	// Kafka 4 no longer refuses a Fetch from before zstd.
	for _, version := range []int16{9, 10} {
		require.Equal(t, []string{"a"}, values(t, h.Do(t, tp.conn, version, tp.fetchRequest(0)).Topics[0].Partitions[0].RecordBatches))
	}
}
