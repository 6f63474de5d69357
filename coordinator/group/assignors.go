package group

import (
	"cmp"
	"slices"
	"sort"

	"github.com/weirmq/weir/protocol"
)

// assignmentProblem is an assignor's input. Its output is one target for each member, in the same order.
type assignmentProblem struct {
	topics  []assignable // by ID; a topic's place here is its number
	members []assignee   // by member ID
}

type assignable struct {
	id         protocol.TopicID
	partitions int
}

type assignee struct {
	instanceID string
	topics     []int // sorted numbers
	previous   partitionSet
}

func (m *assignee) subscribes(topic int) bool {
	_, found := slices.BinarySearch(m.topics, topic)
	return found
}

func (p *assignmentProblem) slot(topic, partition int) slot {
	return slot{PartitionID: protocol.PartitionID{Topic: p.topics[topic].id, Index: int32(partition)}}
}

func counting(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// assignRanges cuts each topic into one run of partitions per subscriber, so that topics of equal size and
// subscribers are partitioned alike. Static members come first, by instance ID, to keep their runs on restart.
func assignRanges(p *assignmentProblem) []partitionSet {
	order := counting(len(p.members))
	slices.SortStableFunc(order, func(a, b int) int {
		x, y := p.members[a].instanceID, p.members[b].instanceID
		if x == "" || y == "" {
			return cmp.Compare(y, x)
		}
		return cmp.Compare(x, y)
	})
	waiting, next := make([]int, len(p.topics)), make([]int, len(p.topics))
	for _, m := range p.members {
		for _, topic := range m.topics {
			waiting[topic]++
		}
	}
	targets := make([]partitionSet, len(p.members))
	for _, member := range order {
		for _, topic := range p.members[member].topics {
			left := p.topics[topic].partitions - next[topic]
			for range (left + waiting[topic] - 1) / waiting[topic] {
				targets[member] = append(targets[member], p.slot(topic, next[topic]))
				next[topic]++
			}
			waiting[topic]--
		}
	}
	return targets
}

// assignUniformly evens out the number of partitions per member while moving as few as it can. When it is
// done, no member could take a partition from one that has at least two more.
func assignUniformly(p *assignmentProblem) []partitionSet {
	b := &balancer{assignmentProblem: p, held: make([][]numbered, len(p.members))}
	taken := b.keepPrevious()
	b.byLoad, b.rank = counting(len(p.members)), make([]int, len(p.members))
	slices.SortStableFunc(b.byLoad, func(x, y int) int { return len(b.held[x]) - len(b.held[y]) })
	for rank, member := range b.byLoad {
		b.rank[member] = rank
	}
	b.placeFree(taken)
	for moved := true; moved; {
		moved = b.level()
	}
	targets := make([]partitionSet, len(p.members))
	for member, held := range b.held {
		slots := make([]slot, len(held))
		for i, n := range held {
			slots[i] = p.slot(n.topic, n.partition)
		}
		targets[member] = newPartitionSet(slots)
	}
	return targets
}

type numbered struct{ topic, partition int }

type balancer struct {
	*assignmentProblem
	held   [][]numbered // by member; newly placed partitions come last and are the first to move on
	byLoad []int        // members, by rising len(held)
	rank   []int        // the inverse of byLoad
}

func (b *balancer) keepPrevious() (taken [][]bool) {
	taken = make([][]bool, len(b.topics))
	for topic, t := range b.topics {
		taken[topic] = make([]bool, t.partitions)
	}
	for member := range b.members {
		m := &b.members[member]
		for id, slots := range m.previous.byTopic() {
			topic, exists := slices.BinarySearchFunc(b.topics, id, func(t assignable, id protocol.TopicID) int { return t.id.Compare(id) })
			if !exists || !m.subscribes(topic) {
				continue
			}
			for _, s := range slots {
				if uint(s.Index) < uint(len(taken[topic])) && !taken[topic][s.Index] {
					taken[topic][s.Index] = true
					b.held[member] = append(b.held[member], numbered{topic, int(s.Index)})
				}
			}
		}
	}
	return taken
}

func (b *balancer) placeFree(taken [][]bool) {
	for topic := range b.topics {
		for partition, isTaken := range taken[topic] {
			if isTaken {
				continue
			}
			if i := slices.IndexFunc(b.byLoad, func(member int) bool { return b.members[member].subscribes(topic) }); i >= 0 {
				b.give(b.byLoad[i], numbered{topic, partition})
			}
		}
	}
}

// level moves partitions off the busiest members, and reports whether it moved any.
func (b *balancer) level() (moved bool) {
	stuck := make([]bool, len(b.members))
	for top := len(b.byLoad) - 1; top > 0; {
		switch donor := b.byLoad[top]; {
		case stuck[donor]:
			top--
		case b.shed(donor):
			moved = true
		default:
			stuck[donor] = true
		}
	}
	return moved
}

// shed moves one of donor's partitions to the idlest member that can take it and has at least two fewer.
func (b *balancer) shed(donor int) bool {
	held := b.held[donor]
	for _, receiver := range b.byLoad {
		if len(b.held[receiver])+1 >= len(held) {
			break
		}
		refused := -1
		for i, n := range slices.Backward(held) {
			if n.topic == refused || !b.members[receiver].subscribes(n.topic) {
				refused = n.topic
				continue
			}
			b.moveTo(donor, b.firstWithLoad(len(held)))
			b.held[donor] = slices.Delete(held, i, i+1)
			b.give(receiver, n)
			return true
		}
	}
	return false
}

func (b *balancer) give(member int, n numbered) {
	b.moveTo(member, b.firstWithLoad(len(b.held[member])+1)-1)
	b.held[member] = append(b.held[member], n)
}

// firstWithLoad returns the lowest rank that has at least that load.
func (b *balancer) firstWithLoad(load int) int {
	return sort.Search(len(b.byLoad), func(rank int) bool { return len(b.held[b.byLoad[rank]]) >= load })
}

// moveTo swaps a member to the edge of its equals, where its load can change by one without unsorting byLoad.
func (b *balancer) moveTo(member, rank int) {
	other, from := b.byLoad[rank], b.rank[member]
	b.byLoad[rank], b.byLoad[from] = member, other
	b.rank[member], b.rank[other] = rank, from
}
