package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What can be wrong with a partition, from the worst.
const (
	Offline         = "offline"          // it cannot be read or written
	BelowMinISR     = "below-min-isr"    // it refuses writes with acks=all
	UnderReplicated = "under-replicated" // it works
)

// Problem says what is wrong with a partition, why, and what would mend it.
type Problem struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	State     string `json:"state"`
	Reason    string `json:"reason"`
}

// evidence is what, besides a partition's own metadata, explains its state.
type evidence struct {
	brokers  map[int32]*Broker
	minISR   map[string]int
	eligible map[partitionID][]int32 // out of the ISR, yet known to hold every acknowledged record
	adding   map[partitionID][]int32
}

func findProblems(ctx context.Context, cl *kgo.Client, topics []kmsg.MetadataResponseTopic, brokers map[int32]*Broker) ([]Problem, error) {
	var leaderless, short []string
	for _, t := range topics {
		if slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader == Unknown }) {
			leaderless = append(leaderless, *t.Topic)
		}
		if slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(p.Replicas) }) {
			short = append(short, *t.Topic)
		}
	}
	minISR, err := NumericSetting(ctx, cl, "min.insync.replicas", short...)
	if err != nil {
		return nil, err
	}
	e := evidence{brokers: brokers, minISR: minISR, eligible: eligibleLeaders(ctx, cl, leaderless)}
	if len(short) > 0 {
		e.adding = replicasBeingAdded(ctx, cl)
	}
	problems := []Problem{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if state, reason := e.diagnose(*t.Topic, p); state != "" {
				problems = append(problems, Problem{Topic: *t.Topic, Partition: p.Partition, State: state, Reason: reason})
			}
		}
	}
	return problems, nil
}

func (e evidence) diagnose(topic string, p kmsg.MetadataResponseTopicPartition) (state, reason string) {
	id := partitionID{topic, p.Partition}
	if p.Leader == Unknown {
		candidates := slices.Concat(p.ISR, without(e.eligible[id], p.ISR))
		if len(candidates) == 0 {
			return Offline, fmt.Sprintf("no replica is known to hold every acknowledged record: %s. Bring all of them back, so that their logs can be compared",
				e.conditions(p, p.Replicas, "is up"))
		}
		return Offline, fmt.Sprintf("no replica that holds every acknowledged record can lead: %s. Bring one back; an unclean election would lose records",
			e.conditions(p, candidates, "is up and awaits its election"))
	}
	missing := without(without(p.Replicas, p.ISR), e.adding[id])
	if len(missing) == 0 {
		return "", ""
	}
	reason = fmt.Sprintf("%d of %d replicas are in sync: %s", len(p.ISR), len(p.Replicas), e.conditions(p, missing, "is up but behind"))
	if needed := min(e.minISR[topic], len(p.Replicas)); len(p.ISR) < needed {
		return BelowMinISR, fmt.Sprintf("%s. Writes with acks=all need %d", reason, needed)
	}
	return UnderReplicated, reason
}

func (e evidence) conditions(p kmsg.MetadataResponseTopicPartition, replicas []int32, ifUp string) string {
	var parts []string
	for _, id := range replicas {
		condition := ifUp
		if broker := e.brokers[id]; broker == nil || !broker.Up {
			condition = "is down"
		} else if slices.Contains(p.OfflineReplicas, id) {
			condition = "is up but its copy is offline, and its log names the cause"
		}
		parts = append(parts, fmt.Sprintf("broker %d %s", id, condition))
	}
	return strings.Join(parts, ", ")
}

func without(list, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(list), func(id int32) bool { return slices.Contains(unwanted, id) })
}

// eligibleLeaders only sharpens a diagnosis, so it gives what it can: Kafka before 4.0 has none.
func eligibleLeaders(ctx context.Context, cl *kgo.Client, topics []string) map[partitionID][]int32 {
	eligible := map[partitionID][]int32{}
	req := kmsg.NewPtrDescribeTopicPartitionsRequest()
	for len(topics) > 0 {
		req.Topics = req.Topics[:0]
		for _, topic := range topics {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: topic})
		}
		resp, err := req.RequestWith(ctx, cl)
		if err != nil {
			break
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if t.Topic != nil {
					eligible[partitionID{*t.Topic, p.Partition}] = p.EligibleLeaderReplicas
				}
			}
		}
		if resp.NextCursor == nil {
			break
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition}
		next, _ := slices.BinarySearch(topics, req.Cursor.Topic)
		topics = topics[next:]
	}
	return eligible
}

// replicasBeingAdded gives what it can too: it needs a permission, and on Kafka a controller.
// Without it, a replica that is being added counts as one that is behind.
func replicasBeingAdded(ctx context.Context, cl *kgo.Client) map[partitionID][]int32 {
	ctx, cancel := context.WithTimeout(ctx, controllerPatience)
	defer cancel()
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, cl)
	if err != nil || resp.ErrorCode != 0 {
		return nil
	}
	adding := map[partitionID][]int32{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			adding[partitionID{t.Topic, p.Partition}] = p.AddingReplicas
		}
	}
	return adding
}
