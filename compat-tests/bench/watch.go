package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// watcher follows a topic through every node's Metadata, so a dead or frozen node delays nothing.
type watcher struct {
	interval time.Duration
	mu       sync.Mutex
	leaders  map[int32]leadership // the newest that any node has told of
	// leaderChanges counts new leader epochs, and isrChanges the changes that each node has shown.
	leaderChanges int
	isrChanges    []int
}

type leadership struct{ node, epoch int32 }

// watch runs a watcher for as long as use runs.
func (t *topic) watch(interval time.Duration, use func(*watcher) error) error {
	w := &watcher{interval: interval, leaders: map[int32]leadership{}, isrChanges: make([]int, len(t.on.Nodes))}
	ctx, cancel := context.WithCancel(context.Background())
	var polls sync.WaitGroup
	defer polls.Wait()
	defer cancel()
	for _, n := range t.on.Nodes {
		polls.Go(func() { w.poll(ctx, t, n) })
	}
	return use(w)
}

// poll outlasts errors, since the node is expected to die and return.
func (w *watcher) poll(ctx context.Context, t *topic, n *harness.Node) {
	isrs := map[int32][]int32{}
	for ; ctx.Err() == nil; time.Sleep(w.interval) {
		conn, err := dial(n.Addr)
		if err != nil {
			continue
		}
		hangUp := func() { _ = conn.Close() } // It has failed or is no longer wanted.
		stop := context.AfterFunc(ctx, hangUp)
		for ; ; time.Sleep(w.interval) {
			partitions, err := t.describe(conn)
			if err != nil {
				break
			}
			w.note(n.ID, partitions, isrs)
		}
		stop()
		hangUp()
	}
}

func (w *watcher) note(from int32, partitions []kmsg.MetadataResponseTopicPartition, isrs map[int32][]int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range partitions {
		if known, ok := w.leaders[p.Partition]; p.Leader >= 0 && (!ok || p.LeaderEpoch > known.epoch) {
			w.leaders[p.Partition] = leadership{p.Leader, p.LeaderEpoch}
			if ok {
				w.leaderChanges++
			}
		}
		slices.Sort(p.ISR)
		if before, ok := isrs[p.Partition]; ok && !slices.Equal(before, p.ISR) {
			w.isrChanges[from-1]++
		}
		isrs[p.Partition] = p.ISR
	}
}

// leader returns the partition's leader, or 0 before the first answer.
func (w *watcher) leader(partition int32) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leaders[partition].node
}

// changes returns how often a partition's leader epoch changed, and how often an ISR did.
func (w *watcher) changes() (leaders, isrs int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leaderChanges, slices.Max(w.isrChanges)
}
