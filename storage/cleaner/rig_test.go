package cleaner

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// rig is one compacted log on a simulated disk.
type rig struct {
	t         testing.TB
	now       time.Time
	broker    *config.Broker
	topic     *config.Topic
	disk      *vfs.Mem
	store     *storage.Store
	log       *storage.Log
	cleaner   *Cleaner
	elsewhere bool
	sequences map[int64]int32
}

func newRig(t testing.TB, seed uint64, overrides map[string]string) *rig {
	broker, err := config.FromMap(map[string]string{"log.dirs": "/data", "log.cleaner.dedupe.buffer.size": "1024"})
	settings := map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1000", "min.cleanable.dirty.ratio": "0"}
	maps.Copy(settings, overrides)
	r := &rig{t: t, now: time.UnixMilli(1e12), broker: broker, disk: vfs.NewMem(seed), elsewhere: true, sequences: map[int64]int32{}}
	r.must(err)
	r.topic = broker.Topic(settings, 1)
	r.open()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	var err error
	now := func() time.Time { return r.now }
	r.store, err = storage.Open(storage.Options{Config: r.broker, FS: r.disk, Now: now, Limits: storage.SmallLimits()})
	r.must(err)
	r.log = r.create(0)
	r.log.SetHighWatermark(r.log.Offsets().End)
	r.cleaner = New(Options{Store: r.store, Config: r.broker, Logger: zap.NewNop(), Now: now,
		CleanedElsewhere: func(context.Context, protocol.PartitionID, int64) bool { return r.elsewhere }})
}

func (r *rig) create(index int32) *storage.Log {
	log, err := r.store.Create(protocol.PartitionID{Topic: protocol.TopicID{1}, Index: index}, "t", r.topic)
	r.must(err)
	r.must(log.Err())
	log.SetConfig(r.topic)
	return log
}

func (r *rig) powerCut() {
	r.t.Helper()
	r.disk = r.disk.PowerCut()
	r.open()
}

func (r *rig) commit(b protocol.Batch, origin producers.Origin) int64 {
	r.t.Helper()
	var guard producers.Guard
	var err error
	if b.IsTransactional() && !b.IsControl() {
		guard, err = r.log.BeginVerification(producers.Claim{ProducerID: b.ProducerID(), Sequence: b.BaseSequence()})
		r.must(err)
	}
	appended, err := r.log.Append(b, 0, origin, guard)
	r.must(err)
	r.store.Commit()
	r.log.SetHighWatermark(appended.End)
	return appended.BaseOffset
}

// batch encodes records written "key=value", or "key" for a tombstone.
func (r *rig) batch(header protocol.BatchHeader, records ...string) protocol.Batch {
	if header.ProducerID >= 0 {
		header.BaseSequence = r.sequences[header.ProducerID]
		r.sequences[header.ProducerID] += int32(len(records))
	}
	var builder protocol.BatchBuilder
	builder.Reset(header)
	for _, record := range records {
		key, text, hasValue := strings.Cut(record, "=")
		var value []byte
		if hasValue {
			value = append([]byte{}, text...)
		}
		builder.Add(r.now.UnixMilli(), []byte(key), value)
	}
	return builder.Finish()
}

func (r *rig) write(records ...string) {
	r.commit(r.batch(protocol.BatchHeader{ProducerID: -1}, records...), producers.FromClient)
}

func (r *rig) transact(producer int64, records ...string) {
	r.commit(r.batch(protocol.BatchHeader{ProducerID: producer, Transactional: true}, records...), producers.FromClient)
}

func (r *rig) end(producer int64, commit bool) {
	r.commit(protocol.MarkerBatch(producer, 0, commit, 0, r.now.UnixMilli()), producers.FromCoordinator)
}

func (r *rig) seal() { r.log.SealIf(r.log.Offsets().End, 0) }

func (r *rig) clean() {
	for rounds := 0; r.cleaner.Clean(context.Background()); rounds++ {
		if rounds > 1000 {
			r.t.Fatal("compaction does not come to rest")
		}
	}
}

func text(record protocol.Record) string {
	if record.Value == nil {
		return string(record.Key)
	}
	return fmt.Sprintf("%s=%s", record.Key, record.Value)
}

// expect compares the log with a list of its records, "()" for an emptied batch, and markers.
func (r *rig) expect(want string) {
	r.t.Helper()
	var got []string
	r.must(r.log.Scan(0, r.log.Offsets().End, func(b protocol.Batch) error {
		if b.IsControl() {
			commit, _, err := b.Marker()
			got = append(got, map[bool]string{true: "commit", false: "abort"}[commit])
			return err
		}
		if b.RecordCount() == 0 {
			got = append(got, "()")
		}
		return b.EachRecord(func(record protocol.Record) error { got = append(got, text(record)); return nil })
	}))
	if strings.Join(got, " ") != want {
		r.t.Fatalf("the log holds %q, want %q", strings.Join(got, " "), want)
	}
}
