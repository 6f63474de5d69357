package protocol

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// usualRecords have null, empty, short and longer fields, headers, and times on both sides of the first.
func usualRecords() []kmsg.Record {
	records := recordsAt(now, now+70, now-3, now+1, now)
	records[1].Value, records[2].Value, records[3].Key = make([]byte, 70), nil, []byte{}
	records[3].Headers = []kmsg.Header{{Key: "trace", Value: []byte("7")}, {Key: ""}}
	records[4].Key = nil
	return records
}

// skimmed checks that reading in full finds nothing amiss in what skim passes over, and ends in the same state.
func skimmed(t *testing.T, data []byte, count int32, rules recordRules) int32 {
	quick := recordReader{data: data, firstTimestamp: now, count: count}
	full, want := quick, int64(NoTimestamp)
	got := quick.skim(rules)
	for r := new(Record); full.read < quick.read; want = max(want, r.Timestamp) {
		if !full.next(r) || r.Offset != int64(full.read-1) || r.Key == nil && rules.needsKey || r.Timestamp < rules.earliest || r.Timestamp > rules.latest {
			t.Fatalf("skimming %x under %+v let through %s", data, rules, describe(*r))
		}
	}
	if got != want || quick.largest != full.largest || len(quick.data) != len(full.data) {
		t.Fatalf("skimming %x gave time %d and %+v; reading gave %d and %+v", data, got, quick, want, full)
	}
	return quick.read
}

var anyTime = recordRules{earliest: math.MinInt64, latest: math.MaxInt64}

func TestSkimStopsAtTheFirstRecordThatNeedsACloserLook(t *testing.T) {
	data := encodeRecords(usualRecords())
	for want, rules := range map[int32]recordRules{
		5: {earliest: now - 3, latest: now + 70},
		4: {earliest: now - 3, latest: now + 70, needsKey: true},
		2: {earliest: now - 2, latest: now + 70},
		1: {earliest: now - 3, latest: now + 69},
	} {
		if got := skimmed(t, data, 5, rules); got != want {
			t.Errorf("under %+v it passed %d records, want %d", rules, got, want)
		}
	}
	if got := skimmed(t, data, 3, anyTime); got != 3 {
		t.Errorf("it passed %d records of a batch that counts 3", got)
	}
}

func TestSkimCountsThroughALargeBatch(t *testing.T) {
	const count, misnumbered = 10_000, 9000
	records := recordsAt(slices.Repeat([]int64{now}, count)...)
	records[misnumbered].OffsetDelta++
	if got := skimmed(t, encodeRecords(records), count, anyTime); got != misnumbered {
		t.Fatalf("it passed %d records, want %d", got, misnumbered)
	}
}

func TestSkimPassesNoDamageThatReadingWouldFind(t *testing.T) {
	data := encodeRecords(usualRecords())
	for at := range data {
		skimmed(t, data[:at], 5, anyTime)
		damaged := slices.Clone(data)
		for value := range 256 {
			damaged[at] = byte(value)
			skimmed(t, damaged, 5, anyTime)
		}
	}
}

func TestSkimmingResumesAfterALongRecord(t *testing.T) {
	records := recordsAt(now, now, now+9, now+2)
	records[1].Value = make([]byte, 10_000)
	if b := must(validate(clientBatch(CodecNone, records))); b.MaxTimestamp() != now+9 {
		t.Fatalf("the greatest timestamp is %d, want %d", b.MaxTimestamp(), now+9)
	}
}

func FuzzSkim(f *testing.F) {
	f.Add(encodeRecords(usualRecords()), true)
	f.Fuzz(func(t *testing.T, data []byte, needsKey bool) {
		skimmed(t, data, math.MaxInt32, recordRules{earliest: now - 1000, latest: now + 1000, needsKey: needsKey})
	})
}
