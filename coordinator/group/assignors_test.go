package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/protocol"
)

// newProblem subscribes every member to every topic.
func newProblem(members int, topicSizes ...int) *assignmentProblem {
	p := &assignmentProblem{members: make([]assignee, members)}
	for i, size := range topicSizes {
		p.topics = append(p.topics, assignable{protocol.TopicID{byte(i)}, size})
	}
	for i := range p.members {
		p.members[i].topics = counting(len(topicSizes))
	}
	return p
}

// reassign returns how many partitions left a member.
func reassign(p *assignmentProblem) (moved int) {
	for i, target := range assignUniformly(p) {
		_, lost := p.members[i].previous.split(target)
		moved += len(lost)
		p.members[i].previous = target
	}
	return moved
}

func TestUniformMovesOnlyWhatANewcomerMustGet(t *testing.T) {
	p := newProblem(1, 10, 100, 7)
	reassign(p)
	for size := 2; size < 130; size++ {
		p.members = append(p.members, assignee{topics: counting(3)})
		if moved := reassign(p); moved != 117/size {
			t.Fatalf("member %d moved %d partitions, want %d", size, moved, 117/size)
		}
	}
	for len(p.members) > 1 {
		p.members = p.members[1:]
		if moved := reassign(p); moved != 0 {
			t.Fatalf("a departure moved %d partitions of those who stayed", moved)
		}
	}
}

func TestUniformCoversAndBalancesMixedSubscriptions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	p := newProblem(8, 1, 3, 12, 40)
	for round := range 300 {
		p.members[random.IntN(8)].topics = slices.DeleteFunc(counting(4), func(int) bool { return random.IntN(2) == 0 })
		reassign(p)
		owners := map[protocol.PartitionID]int{}
		for _, m := range p.members {
			for _, s := range m.previous {
				owners[s.PartitionID]++
				topic := int(s.Topic[0])
				if !m.subscribes(topic) || slices.ContainsFunc(p.members, func(other assignee) bool {
					return other.subscribes(topic) && len(other.previous)+1 < len(m.previous)
				}) {
					t.Fatalf("round %d: %v is with the wrong member in %+v", round, s, p.members)
				}
			}
		}
		for number, topic := range p.topics {
			wanted := slices.ContainsFunc(p.members, func(m assignee) bool { return m.subscribes(number) })
			for partition := range topic.partitions {
				if count := owners[p.slot(number, partition).PartitionID]; wanted && count != 1 {
					t.Fatalf("round %d: partition %d of topic %d has %d owners", round, partition, number, count)
				}
			}
		}
	}
}

func TestRangeAlignsTopicsAndPutsStaticMembersFirst(t *testing.T) {
	p := newProblem(3, 5, 5)
	p.members[1].instanceID, p.members[2].instanceID = "z", "y"
	var got [][]int32
	for _, target := range assignRanges(p) {
		got = append(got, target.indexes())
	}
	if want := "[[4 4] [2 3 2 3] [0 1 0 1]]"; fmt.Sprint(got) != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
