package group

import (
	"iter"
	"maps"
)

// States lists the states in which a group can be.
var States = []string{string(empty), string(preparingRebalance), string(completingRebalance), string(assigning), string(reconciling), string(stable)}

// Stats describes the groups that this node coordinates.
type Stats struct {
	ByState           map[string]int
	Members           int
	Rebalances        int64 // since the node started
	MemoryBytes       int64
	UnavailableShards int
}

// Stats visits every group.
func (c *Coordinator) Stats() Stats {
	stats := Stats{ByState: map[string]int{}, Rebalances: c.rebalances.Load(), MemoryBytes: c.memory.Load()}
	stats.UnavailableShards = c.runtime.Inspect(func(s *Shard) {
		for _, g := range s.groups {
			if stats.ByState[g.listing().GroupState]++; g.consumer != nil {
				stats.Members += len(g.consumer.members)
			} else if g.classic != nil {
				stats.Members += len(g.classic.members)
			}
		}
	})
	return stats
}

// Committed is a group's offsets in one topic.
type Committed struct {
	Group, Topic string
	Active       bool                    // the group has members
	Offsets      iter.Seq2[int32, int64] // by partition; valid only during the visit
}

// EachCommitted shows visit every group's offsets, with the group's shard locked.
func (c *Coordinator) EachCommitted(visit func(Committed)) {
	c.runtime.Inspect(func(s *Shard) {
		catalog := s.catalog()
		for _, g := range s.groups {
			g.eachShareTopic(catalog, visit)
			for _, t := range g.offsets {
				life := catalog.lifeOf(t.name)
				visit(Committed{Group: g.id, Topic: t.name, Active: !g.isEmpty(), Offsets: func(yield func(int32, int64) bool) {
					for i := range t.partitions {
						if o := &t.partitions[i]; o.offset >= 0 && !life.ended(o.topicID) && !yield(o.partition, o.offset) {
							return
						}
					}
				}})
			}
		}
	})
}

// eachShareTopic counts as committed as many records as a share group has settled.
func (g *group) eachShareTopic(catalog *view, visit func(Committed)) {
	if len(g.progress) == 0 {
		return
	}
	done := map[string]map[int32]int64{}
	for id, p := range g.progress {
		if topic := catalog.TopicByID(id.Topic); topic != nil && p.start >= 0 {
			if done[topic.Name] == nil {
				done[topic.Name] = map[int32]int64{}
			}
			done[topic.Name][id.Index] = p.done()
		}
	}
	for topic, offsets := range done {
		visit(Committed{Group: g.id, Topic: topic, Active: !g.isEmpty(), Offsets: maps.All(offsets)})
	}
}
