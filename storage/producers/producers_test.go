package producers

import (
	"errors"
	"flag"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/protocol"
)

// partition appends as a leader does: check, then apply.
type partition struct {
	State
	end     int64
	aborted []Aborted
}

func data(id int64, epoch int16, sequence int32, records int, transactional bool) protocol.Batch {
	var b protocol.BatchBuilder
	b.Reset(protocol.BatchHeader{ProducerID: id, ProducerEpoch: epoch, BaseSequence: sequence, Transactional: transactional})
	for range records {
		b.Add(1000, nil, []byte("v"))
	}
	return b.Finish()
}

func (p *partition) append(b protocol.Batch, origin Origin, guard Guard) (int64, error) {
	if dup, isDup, err := p.Check(b, origin, guard); isDup || err != nil {
		return dup.BaseOffset, err
	}
	b.SetBaseOffset(p.end)
	p.end = b.NextOffset()
	if aborted, ok := p.Apply(b); ok {
		p.aborted = append(p.aborted, aborted)
	}
	return b.BaseOffset(), nil
}

func (p *partition) plain(id int64, epoch int16, sequence int32, records int) error {
	_, err := p.append(data(id, epoch, sequence, records, false), FromClient, 0)
	return err
}

// verified writes one record of a transaction that the coordinator confirms.
func (p *partition) verified(c Claim) error {
	guard, err := p.BeginVerification(c, 1)
	if err != nil {
		return err
	}
	return p.guarded(c, guard)
}

func (p *partition) guarded(c Claim, guard Guard) error {
	_, err := p.append(data(c.ProducerID, c.Epoch, c.Sequence, 1, true), FromClient, guard)
	return err
}

func (p *partition) marker(id int64, epoch int16, commit bool, coordinatorEpoch int32, origin Origin) error {
	_, err := p.append(protocol.MarkerBatch(id, epoch, commit, coordinatorEpoch, 2000), origin, 0)
	return err
}

func (p *partition) begin(t *testing.T, c Claim) Guard {
	t.Helper()
	guard, err := p.BeginVerification(c, 1)
	expect(t, err, nil)
	return guard
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func expect(t fataler, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func TestLastFiveBatchesAreRecognisedAcrossASnapshot(t *testing.T) {
	var p partition
	for i := range int32(7) {
		expect(t, p.plain(9, 0, 3*i, 3), nil)
	}
	expect(t, p.Restore(p.AppendSnapshot(nil)), nil)
	for i := int32(2); i < 7; i++ {
		offset, err := p.append(data(9, 0, 3*i, 3, false), FromClient, 0)
		if err != nil || offset != int64(3*i) || p.end != 21 {
			t.Fatalf("resending batch %d gave offset %d, log end %d, error %v", i, offset, p.end, err)
		}
	}
	expect(t, p.plain(9, 0, 3, 3), kerr.OutOfOrderSequenceNumber)
	expect(t, p.plain(9, 0, 19, 2), kerr.OutOfOrderSequenceNumber)
}

func TestSequenceAndEpochRules(t *testing.T) {
	var p partition
	expect(t, p.plain(1, 3, math.MaxInt32-1, 2), nil) // unknown producers start anywhere
	expect(t, p.plain(1, 3, 1, 1), kerr.OutOfOrderSequenceNumber)
	expect(t, p.plain(1, 3, 0, 1), nil)
	expect(t, p.plain(1, 2, 1, 1), kerr.InvalidProducerEpoch)
	expect(t, p.plain(1, 4, 1, 1), kerr.OutOfOrderSequenceNumber)
	expect(t, p.plain(1, 4, 0, 1), nil)
	expect(t, p.plain(1, 3, 0, 1), kerr.InvalidProducerEpoch)
	if p.end != 4 {
		t.Fatalf("log end is %d, want 4", p.end)
	}
}

func TestExpiryCountsOwnTimeAndSparesOpenTransactions(t *testing.T) {
	var p partition
	expect(t, p.plain(1, 0, 0, 1), nil)
	expect(t, p.plain(2, 0, 0, 1), nil)
	expect(t, p.verified(Claim{ProducerID: 3}), nil)
	p.Expire(1_000_000, 100) // the records' timestamps are long past
	expect(t, p.plain(2, 0, 1, 1), nil)
	p.Expire(1_000_100, 100)
	if active := p.Active(); len(active) != 2 || active[0].ID != 2 || active[1].ID != 3 {
		t.Fatalf("active producers: %+v", active)
	}
	expect(t, p.plain(1, 0, 77, 1), nil)
}

func TestProducerCountIsBounded(t *testing.T) {
	var p partition
	expect(t, p.verified(Claim{ProducerID: 0}), nil)
	for id := range int64(maxProducers + 10) {
		expect(t, p.plain(id+1, 0, 0, 1), nil)
	}
	active := p.Active()
	if len(active) > maxProducers || active[0].TxnFirstOffset != 0 || active[len(active)-1].ID != maxProducers+10 {
		t.Fatalf("%d producers, from %+v to %+v", len(active), active[0], active[len(active)-1])
	}
}

func TestAbortDuringVerificationRefusesTheBatch(t *testing.T) {
	var p partition
	claim := Claim{ProducerID: 1}
	expect(t, p.guarded(claim, 0), kerr.InvalidTxnState)
	guard := p.begin(t, claim)
	expect(t, p.marker(1, 0, false, 0, FromCoordinator), nil)
	expect(t, p.guarded(claim, guard), kerr.InvalidTxnState)
	next := p.begin(t, claim)
	expect(t, p.guarded(claim, guard), kerr.InvalidTxnState)
	expect(t, p.guarded(claim, next), nil)
	if p.begin(t, claim) != 0 {
		t.Fatal("an open transaction was verified again")
	}
	expect(t, p.plain(1, 0, 1, 1), kerr.InvalidTxnState)
}

func TestFirstBatchCannotBeOvertakenDuringVerification(t *testing.T) {
	var p partition
	p.begin(t, Claim{ProducerID: 1, Sequence: 5})
	expect(t, p.verified(Claim{ProducerID: 1, Sequence: 6}), kerr.OutOfOrderSequenceNumber)
	expect(t, p.verified(Claim{ProducerID: 1, Sequence: 5}), nil)
	expect(t, p.verified(Claim{ProducerID: 2, Sequence: 1, V2: true}), kerr.OutOfOrderSequenceNumber)
}

func TestV2MarkerEndsOnlyItsOwnTransaction(t *testing.T) {
	var p partition
	first, second := Claim{ProducerID: 1, V2: true}, Claim{ProducerID: 1, Epoch: 1, V2: true}
	expect(t, p.verified(first), nil)
	guard := p.begin(t, second)
	expect(t, p.marker(1, 1, true, 0, FromCoordinatorV2), nil)
	expect(t, p.marker(1, 1, true, 0, FromCoordinatorV2), nil)
	expect(t, p.verified(first), kerr.InvalidProducerEpoch)
	expect(t, p.guarded(second, guard), nil)
	expect(t, p.marker(1, 1, true, 0, FromCoordinatorV2), kerr.InvalidProducerEpoch)
	if offset, ok := p.FirstUnstable(p.end); !ok || offset != 3 {
		t.Fatalf("first unstable offset is %d, %v", offset, ok)
	}
}

func TestOldCoordinatorIsFenced(t *testing.T) {
	var p partition
	expect(t, p.marker(1, 0, true, 5, FromCoordinator), nil)
	expect(t, p.marker(1, 0, false, 4, FromCoordinator), kerr.TransactionCoordinatorFenced)
}

func TestStableOffsetsMatchAModel(t *testing.T) {
	expect(t, flag.Set("rapid.seed", "1"), nil)
	rapid.Check(t, func(t *rapid.T) {
		var p partition
		var hw int64
		var sequences [4]int32
		var all []*ended // markerOffset is MaxInt64 while open
		var aborted []Aborted
		open := map[int64]*ended{}
		firstAt := func(hw int64) (int64, bool) {
			if i := slices.IndexFunc(all, func(e *ended) bool { return e.markerOffset >= hw }); i >= 0 {
				return all[i].firstOffset, true
			}
			return p.end, false
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				id := rapid.Int64Range(0, 3).Draw(t, "id")
				if open[id] == nil {
					open[id] = &ended{p.end, math.MaxInt64}
					all = append(all, open[id])
				}
				expect(t, p.verified(Claim{ProducerID: id, Sequence: sequences[id]}), nil)
				sequences[id]++
			},
			"end": func(t *rapid.T) {
				id, commit := rapid.Int64Range(0, 3).Draw(t, "id"), rapid.Bool().Draw(t, "commit")
				expect(t, p.marker(id, 0, commit, 0, FromCoordinator), nil)
				if e := open[id]; e != nil {
					e.markerOffset = p.end - 1
					if stable, _ := firstAt(p.end); !commit {
						aborted = append(aborted, Aborted{id, e.firstOffset, e.markerOffset, stable})
					}
				}
				delete(open, id)
			},
			"replicate": func(t *rapid.T) { hw = rapid.Int64Range(hw, p.end).Draw(t, "hw") },
			"restart": func(t *rapid.T) {
				before, snapshot := p.Active(), p.AppendSnapshot(nil)
				if p.Restore(snapshot[:rapid.IntRange(1, len(snapshot)-1).Draw(t, "cut")]) == nil {
					t.Fatal("a truncated snapshot was accepted")
				}
				expect(t, p.Restore(snapshot), nil)
				if !reflect.DeepEqual(before, p.Active()) {
					t.Fatalf("restored %+v from %+v", p.Active(), before)
				}
			},
			"": func(t *rapid.T) {
				got, ok := p.FirstUnstable(hw)
				if want, wantOK := firstAt(hw); ok != wantOK || ok && got != want || !slices.Equal(aborted, p.aborted) {
					t.Fatalf("first unstable %d %v, want %d %v; aborted %v, want %v", got, ok, want, wantOK, p.aborted, aborted)
				}
			},
		})
	})
}

// steadyTraffic returns a step that checks and applies one batch, from each of 32 producers in turn.
func steadyTraffic(t fataler) func() {
	var p partition
	var batches []protocol.Batch
	for i := range 32 * 8 {
		batches = append(batches, data(int64(i%32), 0, int32(i/32)<<28, 1, false))
	}
	next := 0
	return func() {
		b := batches[next%len(batches)]
		next++
		if _, known := p.search(b.ProducerID()); known != nil {
			known.batches[0].lastSequence = (b.BaseSequence() - 1) & math.MaxInt32
		}
		if _, err := p.append(b, FromClient, 0); err != nil || p.end != int64(next) {
			t.Fatalf("batch %d: %v", next, err)
		}
	}
}

func TestSteadyTrafficDoesNotAllocate(t *testing.T) {
	step := steadyTraffic(t)
	for range 32 {
		step()
	}
	if allocations := testing.AllocsPerRun(100, step); allocations != 0 {
		t.Fatalf("%v allocations for each batch", allocations)
	}
}

func BenchmarkCheckAndApply(b *testing.B) {
	step := steadyTraffic(b)
	for b.Loop() {
		step()
	}
}
