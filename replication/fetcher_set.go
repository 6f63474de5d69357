package replication

import (
	"slices"
	"sync"

	"github.com/weirmq/weir/protocol"
)

// fetcherSet holds a fetcher for each leader and lane. They are few, and are kept once made.
type fetcherSet struct {
	mu     sync.Mutex
	byLane map[[2]int32]*Fetcher
	all    []*Fetcher
	added  signal
}

func (m *Manager) fetcherFor(leader int32, id protocol.PartitionID) *Fetcher {
	set := &m.fetchers
	set.mu.Lock()
	defer set.mu.Unlock()
	lane := [2]int32{leader, int32((int(id.Topic[0]) + int(id.Index)) % m.Config().NumReplicaFetchers)}
	if set.byLane[lane] == nil {
		if set.byLane == nil {
			set.byLane = map[[2]int32]*Fetcher{}
		}
		set.byLane[lane] = newFetcher(m, leader)
		set.all = append(set.all, set.byLane[lane])
		set.added.raise()
	}
	return set.byLane[lane]
}

// Fetchers returns every fetcher, oldest first.
func (m *Manager) Fetchers() []*Fetcher {
	m.fetchers.mu.Lock()
	defer m.fetchers.mu.Unlock()
	return slices.Clip(m.fetchers.all)
}
