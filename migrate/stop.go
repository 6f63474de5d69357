package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// halt stops the mirrors, and returns those that it could. An earlier reason is kept.
func (s *Service) halt(ctx context.Context, topics []*chosen, reason string, final bool) (halted []*chosen) {
	changes := make([]controller.MirrorChange, len(topics))
	for i, t := range topics {
		changes[i] = edited(t.Topic, func(m *metadata.Mirror) {
			if m.PromotingUntilMs = 0; m.Stopped == "" || final && !m.Final {
				m.Stopped, m.Final = reason, final
			}
		})
	}
	for i, err := range s.change(ctx, changes...) {
		t := topics[i]
		if err != nil {
			t.report.refuse(err)
			continue
		}
		t.apply(changes[i])
		halted = append(halted, t)
	}
	return halted
}

func (s *Service) stop(ctx context.Context, image *metadata.Image, names []string) *Reply {
	reply, topics := choose(image, names)
	for _, t := range s.halt(ctx, topics, "an operator stopped it; `weir migrate start` resumes it", false) {
		t.report.State, t.report.Message = Stopped, t.Mirror.Stopped
	}
	return reply
}

// abandon makes mirrors writable as they are. Their open transactions are aborted, since nothing
// else would ever end them.
func (s *Service) abandon(ctx context.Context, image *metadata.Image, names []string) *Reply {
	reply, topics := choose(image, names)
	topics = s.halt(ctx, topics, "it is being abandoned; run `weir migrate abandon` again", true)
	for deadline := s.Now().Add(settleTime); len(topics) > 0; {
		progress, _ := s.askLeaders(ctx, abortTransactions, topicsIn(topics))
		unsettled := func(t *chosen) error { return checkSettled(progress[t.Name]) }
		if slices.ContainsFunc(topics, func(t *chosen) bool { return unsettled(t) != nil }) && s.Now().Before(deadline) && async.Sleep(ctx, pollPause) {
			continue
		}
		s.makeWritable(ctx, slices.DeleteFunc(topics, func(t *chosen) bool {
			err := unsettled(t)
			if t.report.summarize(t.Mirror, progress[t.Name]); err != nil {
				t.report.refuse(err)
			} else {
				t.report.Message = ""
			}
			return err != nil
		}), Abandoned)
		break
	}
	return reply
}

func checkSettled(partitions []Progress) error {
	for _, p := range partitions {
		if p.Problem != "" {
			return fmt.Errorf("partition %d: %s", p.Partition, p.Problem)
		}
		if !p.Held || !p.Replicated || p.OpenTransaction {
			return errors.New("its replicas have not settled; try again")
		}
	}
	return nil
}

// abortLocally ends the open transactions of the abandoned partitions that are led here, and reports their progress.
func (s *Service) abortLocally(image *metadata.Image, names []string) *Reply {
	reply := s.localProgress(image, names)
	for _, t := range reply.Topics {
		for i := range t.Partitions {
			topic, progress := image.Topic(t.Name), &t.Partitions[i]
			p := s.Replicas.Partition(protocol.PartitionID{Topic: topic.ID, Index: progress.Partition})
			if p == nil || !topic.Mirror.Final || !progress.OpenTransaction {
				continue
			}
			if err := p.AbortMirrored(s.Now().UnixMilli()); err != nil {
				progress.Problem = err.Error()
			}
		}
	}
	return reply
}
