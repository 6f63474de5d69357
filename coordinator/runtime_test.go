package coordinator_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/coordinatortest"
	"github.com/weirmq/weir/protocol"
)

// list is a machine that remembers the keys it has applied.
type list struct {
	host *coordinator.Host
	keys []string
}

func newList(host *coordinator.Host) *list { return &list{host: host} }

func (l *list) Apply(record protocol.Record, _ int64) error {
	if string(record.Key) == "garbage" {
		return errors.New("unreadable")
	}
	l.keys = append(l.keys, string(record.Key))
	return nil
}
func (l *list) ApplyMarker(int64, bool) {}
func (l *list) Start()                  {}
func (l *list) Stop()                   {}

func add(key string) func(*list) error {
	return func(l *list) error { return l.host.Append([]byte(key), nil) }
}

func read(*list) error { return nil }

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantKeys(t *testing.T, h *coordinatortest.Harness[*list], want ...string) {
	t.Helper()
	var got []string
	wantErr(t, h.Do(func(l *list) error { got = l.keys; return nil }), nil)
	if !slices.Equal(got, want) {
		t.Fatalf("state is %q, want %q", got, want)
	}
}

func TestWritesAndTheReadsThatSawThemWaitForTheHighWatermark(t *testing.T) {
	h := coordinatortest.New(newList)
	wantErr(t, *h.Submit(read), nil)
	write, later := h.Submit(add("a")), h.Submit(read)
	h.Runtime.HighWatermarkMoved(0)
	wantErr(t, *write, coordinatortest.ErrPending)
	wantErr(t, *later, coordinatortest.ErrPending)
	h.Commit()
	wantErr(t, *write, nil)
	wantErr(t, *later, nil)
}

func TestRepliesAreNotReleasedByALaterEpoch(t *testing.T) {
	h := coordinatortest.New(newList)
	wantErr(t, h.Do(add("kept")), nil)
	lost := h.Submit(add("lost"))
	h.Log.DropUncommitted()
	h.Reload()
	wantErr(t, h.Do(add("other")), nil)
	wantErr(t, *lost, kerr.NotCoordinator)
	wantKeys(t, h, "kept", "other")
}

// deposedLog has a high watermark that passed our records only because another leader wrote over them.
type deposedLog struct {
	*coordinatortest.Log
	deposed bool
}

func (l *deposedLog) Committed() (int64, error) {
	if l.deposed {
		return 100, kerr.NotLeaderForPartition
	}
	return l.Log.Committed()
}

func TestAWatermarkFromAfterTheEpochReleasesNothing(t *testing.T) {
	h := coordinatortest.New(newList)
	log := &deposedLog{Log: h.Log}
	h.Runtime.Lead(0, 1, log)
	h.Runtime.Load()
	write := h.Submit(add("a"))
	log.deposed = true
	h.Runtime.HighWatermarkMoved(0)
	wantErr(t, *write, kerr.NotCoordinator)
}

func TestAFailedAppendChangesNothing(t *testing.T) {
	h := coordinatortest.New(newList)
	h.Log.AppendErr = kerr.NotEnoughReplicas
	wantErr(t, h.Do(add("a")), kerr.CoordinatorNotAvailable)
	h.Log.AppendErr = kerr.KafkaStorageError
	wantErr(t, h.Do(add("b")), kerr.NotCoordinator)
	h.Log.AppendErr = nil
	wantErr(t, h.Do(add(string(make([]byte, h.Log.MaxBytes)))), coordinator.ErrTooLarge)
	wantErr(t, h.Do(add("c")), nil)
	wantKeys(t, h, "c")
}

func TestAShardServesOnlyOnceItsWholeLogIsCommitted(t *testing.T) {
	h := coordinatortest.New(newList)
	h.Submit(add("tail"))
	h.Runtime.Lead(0, 1, h.Log)
	impatient := h.Submit(func(*list) error { panic("ran after its reply") })
	h.Runtime.Load()
	h.Now = h.Now.Add(time.Minute)
	h.Runtime.Tick()
	wantErr(t, *impatient, kerr.CoordinatorLoadInProgress)

	patient := h.Submit(add("next"))
	wantErr(t, *patient, coordinatortest.ErrPending)
	h.Commit()
	wantErr(t, *patient, nil)
	wantKeys(t, h, "tail", "next")
}

func TestASlowCommitFailsTheReplyButKeepsTheWrite(t *testing.T) {
	h := coordinatortest.New(newList)
	write := h.Submit(add("a"))
	h.Now, _ = h.Runtime.NextTick()
	h.Runtime.Tick()
	wantErr(t, *write, kerr.CoordinatorNotAvailable)
	h.Commit()
	wantKeys(t, h, "a")
}

func TestAnUnreadableLogIsNeverServedAndIsRetried(t *testing.T) {
	h := coordinatortest.New(newList)
	wantErr(t, *h.Submit(add("garbage")), kerr.CoordinatorNotAvailable)
	h.Now = h.Now.Add(time.Minute)
	h.Runtime.Tick()
	h.Runtime.Load()
	wantErr(t, *h.Submit(read), kerr.CoordinatorNotAvailable)
	h.Log.DropUncommitted()
	h.Now = h.Now.Add(time.Minute)
	h.Runtime.Tick()
	h.Runtime.Load()
	wantKeys(t, h)
}

func TestTimersFireInOrderAndDieWithTheEpoch(t *testing.T) {
	h := coordinatortest.New(newList)
	wantErr(t, h.Do(func(l *list) error {
		timer := func(key string, after time.Duration) *coordinator.Timer {
			set := l.host.NewTimer(func() { wantErr(t, add(key)(l), nil) })
			set.Reset(after)
			return set
		}
		timer("moved", time.Second).Reset(3 * time.Second)
		timer("first", 2*time.Second)
		timer("second", 2*time.Second)
		timer("stopped", time.Second).Stop()
		timer("late", time.Hour)
		return nil
	}), nil)
	h.Advance(time.Minute)
	h.Reload()
	h.Advance(2 * time.Hour)
	wantKeys(t, h, "first", "second", "moved")
}

func TestRunLoadsFiresTimersAndFailsWaitersOnExit(t *testing.T) {
	runtime := coordinator.New(coordinator.Options[*list]{Logger: zap.NewNop(), Now: time.Now, NewMachine: newList, CommitTimeout: time.Hour})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var running sync.WaitGroup
	running.Go(func() { runtime.Run(ctx) })
	runtime.Lead(0, 0, coordinatortest.NewLog())
	var err error = kerr.CoordinatorLoadInProgress
	for errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = runtime.Do(0, func(l *list) error {
			l.host.NewTimer(stop).Reset(time.Millisecond)
			return add("never committed")(l)
		})
	}
	wantErr(t, err, kerr.NotCoordinator)
	running.Wait()
}

func TestPartitionForMatchesJavasHash(t *testing.T) {
	// The hashes are 99162322, Integer.MIN_VALUE, -1906497762 and, for a surrogate pair, 1772899.
	for key, want := range map[string]int32{"hello": 22, "polygenelubricants": 0, "my-group": 12, "😀": 49} {
		if got := coordinator.PartitionFor(key, 50); got != want {
			t.Errorf("PartitionFor(%q) = %d, want %d", key, got, want)
		}
	}
}

// The watermark is announced by the goroutine that acknowledges every partition's writes.
func TestTheWatermarkNeverWaitsForABusyShardAndIsNotMissed(t *testing.T) {
	h := coordinatortest.New(newList)
	write := h.Submit(add("a"))
	h.Submit(func(*list) error {
		announced := make(chan struct{})
		go func() {
			defer close(announced)
			h.Commit()
		}()
		select {
		case <-announced:
		case <-time.After(5 * time.Second):
			t.Error("HighWatermarkMoved waited for an operation")
		}
		return nil
	})
	wantErr(t, *write, nil)
}

func TestNoWatermarkIsMissedWhenCallersContend(t *testing.T) {
	h := coordinatortest.New(newList)
	for range 2000 {
		var writers sync.WaitGroup
		var replies [4]*error
		for i := range replies {
			writers.Go(func() {
				replies[i] = h.Submit(add("a"))
				h.Commit()
			})
		}
		writers.Wait()
		for _, reply := range replies {
			wantErr(t, *reply, nil)
		}
	}
}
