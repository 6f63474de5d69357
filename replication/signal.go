package replication

import (
	"sync"

	"github.com/weirmq/weir/async"
)

// signal wakes one goroutine. Raising it twice is the same as raising it once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() { async.Wake(s) }

// partitionQueue collects partitions for one worker. Callers keep a partition from joining twice.
type partitionQueue struct {
	mu         sync.Mutex
	partitions []*Partition
	signal     signal
}

func (q *partitionQueue) add(p *Partition) {
	q.mu.Lock()
	q.partitions = append(q.partitions, p)
	q.mu.Unlock()
	q.signal.raise()
}

func (q *partitionQueue) take() []*Partition {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.partitions
	q.partitions = nil
	return taken
}
