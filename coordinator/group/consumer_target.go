package group

import (
	"hash/fnv"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/weirmq/weir/cluster/metadata"
)

const (
	// A target over more than freeAssignWork members, subscriptions and partitions earns the group a pause of a
	// millisecond per assignWorkPerMs. Otherwise a crowd joining a huge group would cost one target each.
	freeAssignWork  = 5000
	assignWorkPerMs = 200
	maxAssignPause  = 1000
)

func (c *consumerGroup) subscribedTopics() map[string]bool {
	topics := make(map[string]bool, len(c.subscribers))
	for topic := range c.subscribers {
		topics[topic] = true
	}
	for expression := range c.patterns {
		for _, topic := range c.matches(expression) {
			topics[topic] = true
		}
	}
	return topics
}

// existingTopics returns the subscribed topics that exist, by name.
func (c *consumerGroup) existingTopics(catalog *view) (topics []*metadata.Topic) {
	for _, name := range sortedKeys(c.subscribedTopics()) {
		if topic := catalog.Topic(name); topic != nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

// noticeTopics raises the epoch if subscribed topics have come, gone or grown.
func (c *consumerGroup) noticeTopics() error {
	catalog := c.shard.catalog()
	if c.checkedVersion == catalog.topicsVersion {
		return nil
	}
	var shape []byte
	for _, topic := range c.existingTopics(catalog) {
		shape = kbin.AppendInt32(kbin.AppendUuid(shape, topic.ID), int32(len(topic.Partitions)))
	}
	digest := fnv.New64a()
	digest.Write(shape)
	if hash := int64(digest.Sum64()); hash != c.topicsHash {
		batch := c.shard.host.Begin()
		c.addEpoch(batch, max(c.epoch, c.targetEpoch+1), hash) // an epoch that has no target yet will do
		reason := "its topics were created, deleted or given partitions"
		if c.epoch > c.targetEpoch {
			reason = "" // The rebalance under way covers them.
		}
		if err := c.appendRebalance(batch, reason); err != nil {
			return err
		}
	}
	c.checkedVersion = catalog.topicsVersion
	return nil
}

// updateTarget computes the target for the group's epoch, unless it has one or, short of urgent, is pausing.
func (c *consumerGroup) updateTarget(urgent bool) error {
	if err := c.noticeTopics(); err != nil {
		return err
	}
	now := c.shard.host.Now().UnixMilli()
	if c.targetEpoch >= c.epoch || !urgent && now < c.nextAssignMs && c.nextAssignMs-now <= maxAssignPause {
		return nil
	}
	members := sortedValues(c.members)
	problem, work := c.assignmentProblem(members)
	if work > freeAssignWork {
		c.nextAssignMs = now + min(int64(work/assignWorkPerMs), maxAssignPause)
	}
	assign := assignUniformly
	if c.share {
		assign = assignShared
		if err := c.startProgress(problem.topics); err != nil {
			return err
		}
	} else if c.assignorName() == "range" {
		assign = assignRanges
	}
	batch := c.shard.host.Begin()
	for i, target := range assign(problem) {
		if !target.equal(members[i].target) {
			c.addTarget(batch, members[i].id, target)
		}
		// Half a target is safe: its epoch comes last, and only owners decides who may take a partition.
		if batch.HalfFull() {
			if err := batch.Append(); err != nil {
				return err
			}
			batch = c.shard.host.Begin()
		}
	}
	c.addTargetEpoch(batch, c.epoch)
	return batch.Append()
}

func (c *consumerGroup) assignmentProblem(members []*consumerMember) (problem *assignmentProblem, work int) {
	problem = &assignmentProblem{members: make([]assignee, len(members))}
	topics := c.existingTopics(c.shard.catalog())
	slices.SortFunc(topics, func(a, b *metadata.Topic) int { return a.ID.Compare(b.ID) })
	numbers := make(map[string]int, len(topics))
	for number, topic := range topics {
		numbers[topic.Name] = number
		problem.topics = append(problem.topics, assignable{topic.ID, len(topic.Partitions)})
		work += len(topic.Partitions)
	}
	var subscribed []int
	for i, m := range members {
		if i == 0 || !m.sameSubscription(&members[i-1].profile) {
			subscribed = nil
			for _, name := range slices.Concat(m.topics, c.matches(m.regex)) {
				if number, exists := numbers[name]; exists {
					subscribed = append(subscribed, number)
				}
			}
			slices.Sort(subscribed)
			subscribed = slices.Compact(subscribed)
		}
		problem.members[i] = assignee{m.instanceID, subscribed, m.target}
		work += 1 + len(subscribed)
	}
	return problem, work
}

// assignorName returns the assignor that most members ask for, or the broker's first.
func (c *consumerGroup) assignorName() string {
	offered, votes := c.shard.config().GroupConsumerAssignors, map[string]int{}
	for _, m := range c.members {
		if slices.Contains(offered, m.assignor) {
			votes[m.assignor]++
		}
	}
	if len(votes) == 0 {
		return offered[0]
	}
	return mostVoted(votes)
}
