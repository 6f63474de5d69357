package simulator

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

// register is a group's offset for one life of a partition.
type register struct {
	group     string
	partition *partition
}

func (r register) String() string { return r.group + " for " + r.partition.label }

// registerOf returns the register of a writer that is its own group.
func (s *simulation) registerOf(name string) register {
	return register{name, s.partitionNamed(keptTopic, 0)}
}

// commitOffset makes one attempt to commit, and at times reads the register back.
func (w writer) commitOffset(r register) bool {
	w.clients.written++
	c := offsetCommit{group: r.group, partition: r.partition, offset: w.clients.written}
	attempt := w.history.CommittingOffset(r.String(), c.offset, nil)
	err := request(w.task, w.groupCoordinator(), requestTimeout, c.serve)
	w.notef("%s: commit %d: %v", r, c.offset, err)
	if w.clients.busy[w.name] = err; err == nil {
		w.counts["offset committed"]++
		w.history.CommittedOffset(attempt)
	} else if !retriable(err) {
		w.fail(err)
	}
	if w.chance(0.5) {
		w.fetchOffset(r)
	}
	return err == nil
}

// fetchOffset passes over deposed coordinators. As in Kafka, one that has not heard of its successor
// answers from what it has.
func (w writer) fetchOffset(r register) {
	offsets := w.partitionNamed(protocol.OffsetsTopic, 0)
	epoch := w.latest().Partition(offsets.id).LeaderEpoch
	offset, err := insist(w, offsets, func(t *task, p *process) (int64, error) {
		if state := p.image.Partition(offsets.id); state == nil || state.LeaderEpoch < epoch || p.image.Partition(r.partition.id) == nil && !r.partition.deleted {
			return 0, kerr.NotCoordinator
		}
		return p.fetchOffset(t, r)
	})
	w.fail(err)
	if w.notef("%s: fetched %d", r, offset); !r.partition.deleted {
		w.history.FetchedOffset(r.String(), offset)
	}
}

// offsetCommit is a request, by a member, in a transaction, or neither.
type offsetCommit struct {
	group     string
	partition *partition
	offset    int64
	member    history.Owner
	within    *transactor
}

func (c offsetCommit) serve(t *task, p *process) error {
	if p.image.Partition(c.partition.id) == nil {
		return kerr.UnknownTopicID
	}
	req := &group.CommitRequest{Version: 9, Group: c.group, Generation: -1, RetentionMs: -1, Commits: []group.Commit{
		{Topic: c.partition.name.Topic, TopicID: c.partition.id.Topic, Partition: c.partition.id.Index, LeaderEpoch: -1, Offset: c.offset},
	}}
	if c.member.Member != "" {
		req.MemberID, req.Generation = c.member.Member, c.member.Generation
	}
	if c.within != nil {
		req.Transaction = &group.Transaction{ProducerID: c.within.ID, ProducerEpoch: c.within.Epoch}
		replica, err := p.replica(p.partitionNamed(protocol.OffsetsTopic, 0))
		if err == nil {
			req.Transaction.Guard, err = p.enrol(t, replica, c.within, 0)
		}
		if err != nil {
			return coordinator.ClientError(err)
		}
	}
	return outcome(t, func(done func(error)) { p.groups.CommitOffsets(req, func() { done(req.Commits[0].Err) }) })
}

func (p *process) fetchOffset(t *task, r register) (int64, error) {
	req := &kmsg.OffsetFetchRequest{Version: 9, RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{
		Group: r.group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: r.partition.name.Topic, Partitions: []int32{r.partition.id.Index}}},
	}}}
	return result(t, func(done func(int64, error)) {
		p.groups.FetchOffsets(req, func(groups []kmsg.OffsetFetchResponseGroup) {
			if err := kerr.ErrorForCode(groups[0].ErrorCode); err != nil {
				done(0, err)
				return
			}
			entry := groups[0].Topics[0].Partitions[0]
			done(entry.Offset, kerr.ErrorForCode(entry.ErrorCode))
		})
	})
}
