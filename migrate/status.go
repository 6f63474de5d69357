package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// chosen is a mirrored topic that a command names, and its place in the reply.
type chosen struct {
	*metadata.Topic
	report *TopicReport
}

// apply shows a change before the metadata does. It copies the topic, which belongs to an image.
func (c *chosen) apply(change controller.MirrorChange) {
	c.Topic = new(*c.Topic)
	c.Mirror = change.Next
	c.Mirror.Version = change.Version + 1
}

// choose starts a reply, in which the topics that are not mirrors are refused.
func choose(image *metadata.Image, names []string) (reply *Reply, topics []*chosen) {
	reply = &Reply{Topics: make([]TopicReport, len(names))}
	for i, name := range names {
		report := &reply.Topics[i]
		report.Name, report.Lag = name, -1
		switch topic := image.Topic(name); {
		case topic == nil:
			report.refuse(protocol.Errorf(kerr.UnknownTopicOrPartition, "this cluster has no such topic"))
		case topic.Mirror == nil:
			report.refuse(protocol.Errorf(kerr.InvalidRequest, "it is not a mirror: it takes writes already"))
		default:
			report.PartitionCount, topics = len(topic.Partitions), append(topics, &chosen{topic, report})
		}
	}
	return reply, topics
}

func topicsIn(list []*chosen) []*metadata.Topic {
	topics := make([]*metadata.Topic, len(list))
	for i, c := range list {
		topics[i] = c.Topic
	}
	return topics
}

func (s *Service) status(ctx context.Context, image *metadata.Image, names []string) *Reply {
	if len(names) == 0 {
		names = slices.DeleteFunc(namesOf(s.mirrored(everyMirror)), func(name string) bool {
			return image.Topic(name) == nil || image.Topic(name).Mirror == nil
		})
	}
	reply, topics := choose(image, names)
	progress, problems := s.askLeaders(ctx, reportProgress, topicsIn(topics))
	for _, t := range topics {
		t.report.summarize(t.Mirror, progress[t.Name])
		if src, err := s.sourceAt(image, t.Mirror.Source); err == nil {
			t.report.Source = src.Servers
		} else if t.Mirror.Copying() {
			t.report.State, t.report.Message = Stalled, err.Error()
		}
		t.report.Message = cmp.Or(t.report.Message, problems[t.Name])
	}
	return reply
}

func (t *TopicReport) summarize(mirror *metadata.Mirror, partitions []Progress) {
	t.Partitions, t.State, t.Lag = partitions, CaughtUp, 0
	for _, p := range partitions {
		if t.Copied += p.End - p.Start; p.SourceEnd < 0 || t.Lag < 0 {
			t.Lag = -1
		} else {
			t.Lag += max(p.SourceEnd-p.End, 0)
		}
		if p.Problem != "" && t.State != Stalled {
			t.State, t.Message = Stalled, fmt.Sprintf("partition %d: %s", p.Partition, p.Problem)
		} else if t.State == CaughtUp && (t.Lag != 0 || !p.Verified || !p.Replicated) {
			t.State = Copying
		}
	}
	if mirror.Stopped != "" {
		t.State, t.Message = Stopped, mirror.Stopped
	} else if mirror.PromotingUntilMs != 0 {
		t.State, t.Message = Promoting, ""
	}
}

// askLeaders returns the progress of every partition of the topics, after its leader has taken the
// action. problems says, by topic, what the steward cannot follow.
func (s *Service) askLeaders(ctx context.Context, action Action, topics []*metadata.Topic) (progress map[string][]Progress, problems map[string]string) {
	image, commands := s.currentImage(), map[int32]*Command{}
	progress, problems = map[string][]Progress{}, map[string]string{}
	for _, topic := range topics {
		asked := []int32{stewardOf(image)}
		for i, p := range cmp.Or(image.TopicByID(topic.ID), topic).Partitions {
			progress[topic.Name] = append(progress[topic.Name],
				Progress{Partition: int32(i), Leader: p.Leader, Start: -1, End: -1, SourceEnd: -1, Problem: "no leader answers for it here"})
			asked = append(asked, p.Leader)
		}
		for _, node := range slices.Compact(slices.Sorted(slices.Values(asked))) {
			commands[node] = cmp.Or(commands[node], &Command{Action: action})
			commands[node].Topics = append(commands[node].Topics, topic.Name)
		}
	}
	delete(commands, metadata.None)
	s.askEach(ctx, commands, func(node int32, reply *Reply, err error) {
		if err != nil {
			return // Its partitions say so.
		}
		for _, t := range reply.Topics {
			problems[t.Name] = cmp.Or(problems[t.Name], t.Message)
			for _, p := range t.Partitions {
				if known := progress[t.Name]; int(p.Partition) < len(known) && known[p.Partition].Leader == node {
					known[p.Partition] = p
				}
			}
		}
	})
	return progress, problems
}

// localProgress reports on the topics' partitions that are led here.
func (s *Service) localProgress(image *metadata.Image, names []string) *Reply {
	reply, topics := choose(image, names)
	for _, t := range topics {
		l := s.link(t.Mirror.Source)
		t.report.Message = l.problemOf(t.Name)
		for i := range t.Partitions {
			id := protocol.PartitionID{Topic: t.ID, Index: int32(i)}
			p := s.Replicas.Partition(id)
			if p == nil {
				continue
			}
			view, err := p.MirrorView(-1)
			if err != nil {
				continue // It is led elsewhere.
			}
			progress := Progress{
				Partition: id.Index, Leader: s.self, Start: view.Start, End: view.HighWatermark, SourceEnd: -1,
				Replicated: view.Replicated, Held: view.State == config.MirrorHeld, OpenTransaction: view.LastStable < view.HighWatermark,
			}
			if view.Start == view.HighWatermark { // The stable offset is never below the start, whatever is open.
				progress.OpenTransaction = slices.ContainsFunc(p.Log().Producers(), func(p producers.Producer) bool { return p.TxnFirstOffset >= 0 })
			}
			if c := l.cursor(id); c != nil && c.epoch == view.LeaderEpoch && c.mirror.Version == t.Mirror.Version {
				seen := c.seen()
				progress.SourceEnd, progress.Verified = seen.sourceEnd, seen.verified
				view.Refusal = cmp.Or(view.Refusal, seen.problem)
			}
			if view.Refusal != nil {
				progress.Problem = view.Refusal.Error()
			}
			t.report.Partitions = append(t.report.Partitions, progress)
		}
	}
	return reply
}

// Health sums up the mirrored partitions that are led here. troubled counts those that are stalled or stopped.
func (s *Service) Health() (lag int64, troubled int) {
	image := s.currentImage()
	if image == nil {
		return 0, 0
	}
	for _, t := range s.localProgress(image, namesOf(s.mirrored(everyMirror))).Topics {
		for _, p := range t.Partitions {
			if lag += max(p.SourceEnd-p.End, 0); p.Problem != "" || image.Topic(t.Name).Mirror.Stopped != "" {
				troubled++
			}
		}
	}
	return lag, troubled
}
