package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

// fakeCluster is node 0's view. Partitions absent from leaders are unknown until Sync adds those in late.
type fakeCluster struct {
	gate chan struct{} // remote writes wait for it

	mu            sync.Mutex
	leaders, late map[int32]int32
	refusals      map[int32]error
	requestSizes  []int
}

func (f *fakeCluster) Self() int32 { return 0 }

func (f *fakeCluster) Leader(p protocol.TopicPartition) (int32, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	node, ok := f.leaders[p.Index]
	return node, ok
}

func (f *fakeCluster) Sync(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for index, node := range f.late {
		f.leaders[index] = node
	}
	return nil
}

func (f *fakeCluster) WriteLocal(_ Marker, p protocol.TopicPartition, done func(error)) {
	done(f.refusals[p.Index])
}

func (f *fakeCluster) WriteRemote(_ context.Context, node int32, markers []Marker) (results []error, err error) {
	f.mu.Lock()
	f.requestSizes = append(f.requestSizes, len(markers))
	f.mu.Unlock()
	<-f.gate
	if node == 2 {
		return nil, errors.New("connection refused")
	}
	for _, marker := range markers {
		for _, p := range marker.Partitions {
			results = append(results, f.refusals[p.Index])
		}
	}
	return results, nil
}

func TestCourierReportsExactlyThePartitionsThatStillNeedTheMarker(t *testing.T) {
	cluster := &fakeCluster{
		gate:     make(chan struct{}),
		leaders:  map[int32]int32{0: 0, 1: 0, 2: 1, 3: 1, 4: 1, 5: 2, 6: none},
		late:     map[int32]int32{7: 1}, // 8 is deleted
		refusals: map[int32]error{1: kerr.NotEnoughReplicas, 3: kerr.UnknownTopicOrPartition, 4: kerr.InvalidProducerEpoch},
	}
	close(cluster.gate)
	c := newCourier(cluster, zap.NewNop())
	defer c.Close()
	report := make(chan []protocol.TopicPartition, 1)
	c.Deliver(Marker{Partitions: partitions(0, 1, 2, 3, 4, 5, 6, 7, 8)}, func(failed []protocol.TopicPartition) { report <- failed })
	if failed := slices.SortedFunc(slices.Values(<-report), protocol.TopicPartition.Compare); !slices.Equal(failed, partitions(1, 3, 5, 6, 7)) {
		t.Fatalf("failed partitions: %v", failed)
	}
}

func TestMarkersForABusyNodeShareARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &fakeCluster{gate: make(chan struct{}), leaders: map[int32]int32{0: 1}}
		c := newCourier(cluster, zap.NewNop())
		defer c.Close()
		var delivered atomic.Int32
		for range sendersPerNode + 20 {
			c.Deliver(Marker{Partitions: partitions(0)}, func(failed []protocol.TopicPartition) { delivered.Add(int32(1 - len(failed))) })
			synctest.Wait()
		}
		close(cluster.gate)
		synctest.Wait()
		if !slices.Equal(cluster.requestSizes, []int{1, 1, 1, 1, 20}) || delivered.Load() != sendersPerNode+20 {
			t.Fatalf("request sizes %v delivered %d markers", cluster.requestSizes, delivered.Load())
		}
	})
}

func TestProducerIDsAreUniqueAndOutlastAControllerOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		var granted int64
		c := &Coordinator{ids: newIDPool(func(context.Context) (int64, int64, error) {
			if down.Load() {
				return 0, 0, errors.New("no quorum")
			}
			granted += 10
			return granted, 2, nil
		}, zap.NewNop())}
		go c.ids.Run(t.Context())
		next := func(want int64, wantErr error) {
			t.Helper()
			if p, err := c.NewProducer(t.Context()); p.ID != want || !errors.Is(err, wantErr) {
				t.Fatalf("got %v, %v; want ID %d, %v", p, err, want, wantErr)
			}
			synctest.Wait()
		}
		next(10, nil)
		down.Store(true)
		next(11, nil)
		next(20, nil)
		next(21, nil)
		next(none, kerr.CoordinatorLoadInProgress)
		down.Store(false)
		next(30, nil)
	})
}

func TestLargeMarkersDoNotShareARequestThatThePeerWouldRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &fakeCluster{gate: make(chan struct{}), leaders: map[int32]int32{0: 1}}
		c := newCourier(cluster, zap.NewNop())
		defer c.Close()
		for range sendersPerNode + 2 {
			c.Deliver(Marker{Partitions: partitions(make([]int32, 30_000)...)}, func([]protocol.TopicPartition) {})
			synctest.Wait()
		}
		close(cluster.gate)
		synctest.Wait()
		if !slices.Equal(cluster.requestSizes, []int{1, 1, 1, 1, 1, 1}) {
			t.Fatalf("request sizes %v", cluster.requestSizes)
		}
	})
}
