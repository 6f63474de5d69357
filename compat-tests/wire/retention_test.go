package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var eagerRetention = h.Props{"log.retention.check.interval.ms": "100", "log.initial.task.delay.ms": "0"}

func TestLogContinuesFromItsEndAfterEverythingExpired(t *testing.T) {
	tp := newTopic(t, own(t, eagerRetention), 1, "retention.ms=3600000")
	yesterday := time.Now().Add(-24 * time.Hour).UnixMilli()
	tp.append(0, stamped(yesterday, yesterday, yesterday))
	h.Until(t, "the records to expire", func() bool { return tp.offsetAt(earliest).Offset == 3 })
	require.EqualValues(t, 3, tp.offsetAt(latest).Offset)
	h.RequireCode(t, kerr.OffsetOutOfRange, tp.fetch(0).ErrorCode)

	tp.restart((*h.Process).Kill)
	require.EqualValues(t, 3, tp.append(0, h.Values("a")))
	h.Until(t, "the log start to hold", func() bool { return tp.offsetAt(earliest).Offset == 3 })
	require.Equal(t, []string{"a"}, values(t, tp.fetch(3).RecordBatches))
}

func TestSizeRetentionKeepsAtLeastTheLimitAndNeverRenumbers(t *testing.T) {
	tp := newTopic(t, own(t, eagerRetention), 1, "retention.bytes=2000000", "segment.bytes=1048576")
	for i := range 8 {
		tp.append(0, h.Values(strings.Repeat(string(rune('0'+i)), 600_000)))
	}
	h.Until(t, "old segments to go", func() bool { return tp.offsetAt(earliest).Offset >= 4 })
	require.EqualValues(t, '4', values(t, tp.fetch(4).RecordBatches)[0][0])
}

func TestRetentionSparesRecordsAboveTheWatermark(t *testing.T) {
	tp := stalledTopic(t, eagerRetention, "retention.ms=3600000")
	yesterday := time.Now().Add(-24 * time.Hour).UnixMilli()
	tp.appendToLeader(stamped(yesterday, yesterday))

	// Two expiries in turn on another topic show that a whole pass has seen this one.
	witness := newTopic(t, tp.cluster, 1, "retention.ms=3600000")
	for range 2 {
		end := witness.append(0, stamped(yesterday)) + 1
		h.Until(t, "a retention pass", func() bool { return witness.offsetAt(earliest).Offset == end })
	}
	require.EqualValues(t, 0, tp.offsetAt(earliest).Offset)
}
