package broker

import (
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

// commitReply is the answer to an OffsetCommit whose record is on its way to disk.
type commitReply struct {
	timing
	correlationID  int32
	throttleMillis int32
	requestSize    int
	asked          kmsg.OffsetCommitRequest
	request        group.CommitRequest
	done           atomic.Bool
}

// offsetCommit returns without waiting for the disk, so a connection's commits share a sync as its
// Produce requests do. v5 drops the retention time, v6 adds leader epochs, v7 instance IDs, v9
// member epochs and v10 topic IDs.
func (n *Node) offsetCommit(c *conn, body []byte) error {
	reply := &commitReply{timing: c.timing(), correlationID: c.header.CorrelationID, throttleMillis: c.usage.throttleMillis(), requestSize: c.requestSize}
	req := &reply.asked
	if err := c.decode(req, body); err != nil {
		return err
	}
	reply.request = group.CommitRequest{
		Version: req.Version, Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID,
		Generation: req.Generation, RetentionMs: req.RetentionTimeMillis,
	}
	finder, refused := n.findTopics(c.ctx), n.authorize(&c.call, acl.Read, acl.Group(req.Group))
	for _, topic := range req.Topics {
		ref := replication.TopicRef{Name: topic.Topic, ID: topic.TopicID, ByID: req.Version >= firstOffsetsByID}
		reply.request.Commits = slices.Grow(reply.request.Commits, len(topic.Partitions))
		for _, p := range topic.Partitions {
			commit := group.Commit{Partition: p.Partition, Err: refused}
			if refused == nil {
				commit = finder.commit(&c.call, ref, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
			}
			reply.request.Commits = append(reply.request.Commits, commit)
		}
	}
	if refused != nil {
		return c.respond(reply.response)
	}
	if err := n.store.Throttle(c.ctx); err != nil {
		return hangUp{err}
	}
	if err := c.replies.add(reply); err != nil {
		return err
	}
	n.groups.CommitOffsets(&reply.request, func() {
		reply.done.Store(true)
		n.ready.add(&c.replies)
	})
	return nil
}

// commit ties an offset to the present life of its topic, or gives it the reason it cannot be stored.
func (f *topicFinder) commit(c *call, ref replication.TopicRef, index int32, offset int64, leaderEpoch int32, metadata *string) group.Commit {
	commit := group.Commit{Partition: index, Offset: offset, LeaderEpoch: leaderEpoch}
	if metadata != nil {
		commit.Metadata = *metadata
	}
	switch topic, denied := f.permitted(c, acl.Read, ref, index); {
	case denied != nil:
		commit.Err = denied
	case topic.Has(index):
		commit.Topic, commit.TopicID = topic.Name, topic.ID
	case f.unsure:
		commit.Err = kerr.CoordinatorNotAvailable
	case topic == nil && ref.ByID:
		commit.Err = kerr.UnknownTopicID
	default:
		commit.Err = kerr.UnknownTopicOrPartition
	}
	return commit
}

func (r *commitReply) key() kmsg.Key { return kmsg.OffsetCommit }

func (r *commitReply) finished() bool { return r.done.Load() }

// weight counts the request's size, because the reply keeps its names, metadata and tags.
func (r *commitReply) weight() int {
	return len(r.request.Commits) + 1 + r.requestSize/wireBytesPerEntry
}

func (r *commitReply) encode(out *protocol.Output) { out.AddResponse(r.correlationID, r.response()) }

func (r *commitReply) response() kmsg.Response {
	resp := &kmsg.OffsetCommitResponse{Version: r.asked.Version, ThrottleMillis: r.throttleMillis, Topics: make([]kmsg.OffsetCommitResponseTopic, len(r.asked.Topics))}
	results := make([]kmsg.OffsetCommitResponseTopicPartition, len(r.request.Commits))
	for i, commit := range r.request.Commits {
		results[i] = kmsg.OffsetCommitResponseTopicPartition{Partition: commit.Partition, ErrorCode: protocol.CodeOf(commit.Err)}
	}
	for i, topic := range r.asked.Topics {
		resp.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: results[:len(topic.Partitions)]}
		results = results[len(topic.Partitions):]
	}
	return resp
}
