package settings

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	// Records of different ages get segments of their own.
	segmentEach = "segment.ms=1 "
	compacted   = segmentEach + "cleanup.policy=compact "
	// Only the active segment stays, so the log's start shows where it rolled.
	showRolls = "retention.bytes=1 "
)

// topicSettings pairs each topic setting with the broker setting that gives it a default. Each check
// fails under the built-in default.
var topicSettings = []struct {
	topic, broker, value string
	with                 string // other settings of the topic
	check                func(*topic)
}{
	{"retention.ms", "log.retention.ms", "36000000", segmentEach, retains(10 * time.Hour)},
	{"retention.bytes", "log.retention.bytes", "15000", segmentEach, func(tp *topic) {
		tp.append(aged(3*time.Second, "", 10_000), aged(2*time.Second, "", 10_000), aged(time.Second, "", 10_000))
		tp.awaitStart(1)
	}},
	{"segment.bytes", "log.segment.bytes", "1048576", showRolls, func(tp *topic) {
		tp.append(slices.Repeat([]h.Batch{aged(0, "", 400_000)}, 3)...)
		tp.awaitStart(2)
	}},
	{"internal.segment.bytes", "", "1000", "", admits(aged(0, "", 500), aged(0, "", 1000), kerr.RecordListTooLarge)},
	{"segment.ms", "log.roll.ms", "36000000", showRolls, rollsAfter(10 * time.Hour)},
	{"segment.jitter.ms", "log.roll.jitter.ms", "36000000", showRolls + "segment.ms=36000000", rollsWithin(10 * time.Hour)},
	{"cleanup.policy", "log.cleanup.policy", "compact", "", admits(aged(0, "key", 1), h.Values("keyless"), kerr.InvalidRecord)},
	{"max.message.bytes", "message.max.bytes", "1000", "", admits(aged(0, "", 500), aged(0, "", 1000), kerr.MessageTooLarge)},
	{"max.decompressed.message.bytes", "max.decompressed.message.bytes", "1000", "",
		admits(aged(0, "", 500).Compressed(1), aged(0, "", 2000).Compressed(1), kerr.InvalidRecord)},
	{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", "36000000", "",
		admits(aged(5*time.Hour, "", 1), aged(15*time.Hour, "", 1), kerr.InvalidTimestamp)},
	{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "36000000", "",
		admits(aged(-5*time.Hour, "", 1), aged(-15*time.Hour, "", 1), kerr.InvalidTimestamp)},
	{"message.timestamp.type", "log.message.timestamp.type", "LogAppendTime", "", func(tp *topic) {
		tp.append(aged(time.Hour, "", 1))
		require.GreaterOrEqual(tp.t, tp.batches(0)[0].MaxTimestamp, began.UnixMilli())
	}},
	{"compression.type", "compression.type", "lz4", "", func(tp *topic) { require.Equal(tp.t, "lz4", tp.storeText().Codec()) }},
	{"compression.gzip.level", "compression.gzip.level", "1", "compression.type=gzip", storesUnlike("compression.type=gzip compression.gzip.level=-1")},
	{"compression.lz4.level", "compression.lz4.level", "1", "compression.type=lz4", storesUnlike("compression.type=lz4 compression.lz4.level=9")},
	{"compression.zstd.level", "compression.zstd.level", "12", "compression.type=zstd", storesUnlike("compression.type=zstd compression.zstd.level=3")},
	{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "36000000", compacted + "min.cleanable.dirty.ratio=0", func(tp *topic) {
		tp.append(aged(20*time.Hour, "a", 1), aged(15*time.Hour, "a", 1), aged(5*time.Hour, "a", 1), aged(time.Hour, "a", 1), aged(0, "end", 1))
		compactsOldRecords(tp.topic(compacted + "min.compaction.lag.ms=0 min.cleanable.dirty.ratio=0")) // so that the cleaner has seen them all
		tp.awaitOffsets(1, 2, 3, 4)
	}},
	{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", "36000000", compacted + "min.cleanable.dirty.ratio=1", compactsOldRecords},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.0", compacted, func(tp *topic) {
		tp.append(aged(9*time.Second, "big", 1), aged(8*time.Second, "big", 50_000), aged(7*time.Second, "a", 1))
		tp.awaitOffsets(1, 2)
		tp.append(aged(6*time.Second, "a", 1), aged(0, "end", 1))
		tp.awaitOffsets(1, 3, 4)
	}},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", "0", compacted + "min.cleanable.dirty.ratio=0", func(tp *topic) {
		tp.append(aged(2*time.Hour, "a", 1), aged(time.Hour, "a", -1))
		age := time.Minute
		h.Until(tp.t, "the tombstone to go", func() bool {
			age -= 2 * time.Millisecond
			tp.append(aged(age, "end", 1)) // Kafka cleans again only when there is something new.
			return !slices.Contains(tp.offsets(), 1)
		})
	}},
}

func admits(within, beyond h.Batch, refusal *kerr.Error) func(*topic) {
	return func(tp *topic) {
		tp.expect(refusal, beyond)
		tp.append(within)
	}
}

func retains(age time.Duration) func(*topic) {
	return func(tp *topic) {
		tp.append(aged(age*5/4, "", 1), aged(age*3/4, "", 1), aged(0, "", 1))
		tp.awaitStart(1)
	}
}

func rollsAfter(span time.Duration) func(*topic) {
	return func(tp *topic) {
		tp.append(aged(span*5/4, "", 1), aged(span/2, "", 1), aged(0, "", 1), aged(-time.Second, "", 1))
		tp.awaitStart(2)
	}
}

// rollsWithin needs jitter: without it a segment rolls only when span is exceeded.
func rollsWithin(span time.Duration) func(*topic) {
	return func(tp *topic) {
		tp.append(aged(span, "", 1), aged(0, "", 1))
		tp.awaitStart(1)
	}
}

func appendSuperseded(tp *topic) {
	tp.append(aged(20*time.Hour, "a", 1), aged(15*time.Hour, "a", 1), aged(0, "end", 1))
}

func compactsOldRecords(tp *topic) {
	appendSuperseded(tp)
	tp.awaitOffsets(1, 2)
}

// storeText appends the same uncompressed text every time, and returns it as stored.
func (tp *topic) storeText() h.Batch {
	random := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	for range 10_000 {
		fmt.Fprintf(&text, "word%d ", random.IntN(300))
	}
	tp.append(h.NewBatch(began.UnixMilli(), kmsg.Record{Value: []byte(text.String())}))
	return tp.batches(0)[0]
}

func storesUnlike(settings string) func(*topic) {
	return func(tp *topic) {
		require.NotEqual(tp.t, len(tp.topic(settings).storeText().Records), len(tp.storeText().Records))
	}
}

func TestTopicSettingsAndTheirBrokerDefaults(t *testing.T) {
	b := start(t, eager)
	for _, s := range topicSettings {
		b.run("topic/"+s.topic, func(b broker) { s.check(b.topic(s.with + " " + s.topic + "=" + s.value)) })
		if s.broker != "" {
			b.run("broker/"+s.broker, func(b broker) {
				b.setDefaults(s.broker + "=" + s.value)
				s.check(b.topic(s.with))
			})
		}
	}
}

func TestTheFinestUnitOfTimeWins(t *testing.T) {
	const hours = "log.retention.hours=40 log.roll.hours=10 log.roll.jitter.hours="
	for name, c := range map[string]struct {
		settings        string
		retention, roll time.Duration
		jitter          bool
	}{
		"hours":   {hours + "0", 40 * time.Hour, 10 * time.Hour, false},
		"minutes": {hours + "10 log.retention.minutes=1200", 20 * time.Hour, 10 * time.Hour, true},
		"ms": {hours + "10 log.retention.minutes=1200 log.retention.ms=36000000 log.roll.ms=18000000 log.roll.jitter.ms=0",
			10 * time.Hour, 5 * time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, eager+c.settings)
			retains(c.retention)(b.topic(segmentEach))
			if tp := b.topic(showRolls); c.jitter {
				rollsWithin(c.roll)(tp)
			} else {
				rollsAfter(c.roll)(tp)
			}
			if name == "ms" {
				b.run("the narrowest scope wins", testScopes)
			}
		})
	}
}

func testScopes(b broker) {
	b.set(everyBroker, "log.retention.ms=72000000")
	retains(20 * time.Hour)(b.topic(segmentEach))
	b.set(resource{kmsg.ConfigResourceTypeBroker, "1"}, "log.retention.ms=144000000")
	retains(40 * time.Hour)(b.topic(segmentEach))
	retains(80 * time.Hour)(b.topic(segmentEach + "retention.ms=288000000"))
}
