package storage

import (
	"testing"
	"time"

	"github.com/weirmq/weir/storage/vfs"
)

const heartbeat = 100 * time.Millisecond

// watchedDisk samples a slowness every heartbeat.
type watchedDisk struct {
	slowness
	now            time.Time
	slow, everSlow bool
}

func (w *watchedDisk) pass(d time.Duration) {
	for range d / heartbeat {
		w.now = w.now.Add(heartbeat)
		w.slow = w.sample(w.now, 2*heartbeat, 2*time.Second)
		w.everSlow = w.everSlow || w.slow
	}
}

func (w *watchedDisk) commit(times int, bytes int64, took time.Duration) {
	for range times {
		w.begin(w.now, bytes)
		w.pass(took)
		w.end(w.now)
	}
}

func TestSlowness(t *testing.T) {
	for name, test := range map[string]struct {
		play           func(*watchedDisk)
		everSlow, slow bool
	}{
		"one hung commit":        {func(w *watchedDisk) { w.commit(1, 100, 2200*time.Millisecond) }, true, true},
		"a run of late commits":  {func(w *watchedDisk) { w.commit(5, 100, 500*time.Millisecond) }, true, true},
		"it stays slow":          {func(w *watchedDisk) { w.commit(101, 100, 500*time.Millisecond) }, true, true},
		"a busy disk":            {func(w *watchedDisk) { w.commit(100, 64<<20, 2*time.Second) }, false, false},
		"a disk with high delay": {func(w *watchedDisk) { w.commit(100, 100, 200*time.Millisecond) }, false, false},
		"hiccups": {func(w *watchedDisk) {
			for range 100 {
				w.commit(1, 100, 1500*time.Millisecond)
				w.commit(1, 100, 0)
			}
		}, false, false},
		"a pause of the process": {func(w *watchedDisk) {
			w.begin(w.now, 100)
			w.now = w.now.Add(time.Minute)
			w.pass(heartbeat)
		}, false, false},
		"idle after a hiccup": {func(w *watchedDisk) {
			w.commit(1, 100, time.Second)
			w.pass(time.Minute)
		}, false, false},
		"recovery": {func(w *watchedDisk) {
			w.commit(1, 100, time.Minute)
			w.commit(60, 100, heartbeat)
		}, true, false},
	} {
		w := &watchedDisk{now: time.Unix(1_800_000_000, 0)}
		if test.play(w); w.everSlow != test.everSlow || w.slow != test.slow {
			t.Errorf("%s: ever slow is %v, and slow now is %v", name, w.everSlow, w.slow)
		}
	}
}

func TestAHungSyncMakesTheStoreSlowLongBeforeItStalls(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1000))
	m.ack(l, 10)
	var slow bool
	m.disk.SetFault(func(op vfs.Op, _ string) error {
		for i := 0; op == vfs.OpSync && i < 30; i++ {
			m.now = m.now.Add(heartbeat)
			slow = m.store.Slow()
		}
		return nil
	})
	if m.ack(l, 10); !slow {
		t.Fatal("three seconds in a sync did not count as slow")
	}
}
