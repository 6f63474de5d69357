package group

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// Commit is one partition of a CommitRequest.
type Commit struct {
	Topic       string
	TopicID     protocol.TopicID
	Partition   int32
	LeaderEpoch int32
	Offset      int64
	Metadata    string
	// Err is the partition's result. A commit that arrives with one is skipped.
	Err error
}

// CommitRequest is an OffsetCommit or, with Transaction set, a TxnOffsetCommit.
type CommitRequest struct {
	Version     int16
	Group       string
	MemberID    string
	InstanceID  *string
	Generation  int32 // or member epoch
	RetentionMs int64 // -1 for the broker's
	Transaction *Transaction
	Commits     []Commit
}

// Transaction names the open transaction that a commit belongs to.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	Guard         producers.Guard
}

// Fail gives err to every commit that has no error yet.
func (r *CommitRequest) Fail(err error) {
	for i := range r.Commits {
		if r.Commits[i].Err == nil {
			r.Commits[i].Err = err
		}
	}
}

// knowsMemberEpochs reports whether the request's version has the errors that came with consumer groups.
func (r *CommitRequest) knowsMemberEpochs() bool {
	if r.Transaction != nil {
		return r.Version >= 6
	}
	return r.Version >= 9
}

func (r *CommitRequest) isAnonymous() bool {
	return r.Generation < 0 && r.MemberID == "" && r.InstanceID == nil
}

// CommitOffsets stores offsets, atomically, and leaves the results in req.Commits.
func (c *Coordinator) CommitOffsets(req *CommitRequest, done func()) {
	c.submit(req.Group, func(s *Shard) error { return s.commitOffsets(req) }, func(err error) {
		if errors.Is(err, coordinator.ErrTooLarge) {
			err = kerr.InvalidCommitOffsetSize
		}
		if err != nil {
			req.Fail(err)
		}
		done()
	})
}

// WriteMarker ends a producer's transaction on one partition of __consumer_offsets. It takes over marker.
func (c *Coordinator) WriteMarker(index int32, marker protocol.Batch, origin producers.Origin, done func(error)) {
	c.runtime.Submit(index, func(s *Shard) error { return s.host.AppendMarker(marker, origin) }, done)
}

func (s *Shard) commitOffsets(req *CommitRequest) error {
	g := s.groups[req.Group]
	if err := g.checkCommit(req); err != nil {
		return err
	}
	var existing offsetTable
	if g != nil {
		existing = g.offsets
	}
	var batch *coordinator.Batch
	if t := req.Transaction; t != nil {
		batch = s.host.BeginTransactional(t.ProducerID, t.ProducerEpoch, t.Guard)
	} else {
		batch = s.host.Begin()
	}
	expiresMs := int64(-1)
	if now := s.host.Now().UnixMilli(); req.RetentionMs != -1 {
		expiresMs = now + min(max(req.RetentionMs, 0), math.MaxInt64-now)
	}
	growth, total, maxMetadata := 0, 0, min(s.config().OffsetMetadataMaxBytes, maxStringBytes)
	for i := range req.Commits {
		commit := &req.Commits[i]
		if commit.Err == nil && len(commit.Metadata) > maxMetadata {
			commit.Err = kerr.OffsetMetadataTooLarge
		}
		if commit.Err != nil {
			continue
		}
		total += len(commit.Metadata) + offsetBytes
		if old := existing.get(commit.Topic, commit.Partition); old != nil {
			growth += max(len(commit.Metadata)-len(old.metadata), 0) // a request can repeat a saving
		} else {
			growth += len(commit.Metadata) + offsetBytes
		}
		batch.Add(s.offsetKey(req.Group, commit.Topic, commit.Partition), s.offsetValue(commit, expiresMs))
	}
	if err := s.admit(growth, kerr.InvalidCommitOffsetSize); err != nil {
		return err
	}
	if req.Transaction != nil { // pending offsets are held beside the committed ones
		if err := s.admitChange(total, kerr.InvalidCommitOffsetSize); err != nil {
			return err
		}
	}
	return batch.Append()
}

// checkCommit decides whether the sender may commit for a group, which may be nil.
func (g *group) checkCommit(req *CommitRequest) error {
	switch {
	case g.isShare():
		return g.errIsShare()
	case req.Generation < 0 && (g == nil || g.isEmpty()):
		return nil
	case g == nil && req.knowsMemberEpochs():
		return kerr.GroupIDNotFound
	case g == nil:
		return kerr.IllegalGeneration
	case req.isAnonymous() && req.Transaction != nil:
		return nil // before version 3 a producer could not name the member
	case g.consumer != nil:
		return g.consumer.checkCommit(req)
	case g.classic != nil:
		return g.classic.checkCommit(req)
	}
	return kerr.UnknownMemberID
}

func (c *classicGroup) checkCommit(req *CommitRequest) error {
	m, err := c.currentMember(req.MemberID, req.InstanceID, req.Generation)
	if err != nil || req.Transaction != nil {
		return err
	}
	if c.state == completingRebalance {
		return kerr.RebalanceInProgress
	}
	m.keepAlive()
	return nil
}

// checkCommit accepts an older epoch for partitions that the member has held ever since (KIP-1251).
func (c *consumerGroup) checkCommit(req *CommitRequest) error {
	m := c.members[req.MemberID]
	if m == nil {
		return kerr.UnknownMemberID
	}
	if m.classic == nil && req.Transaction == nil && !req.knowsMemberEpochs() {
		return kerr.UnsupportedVersion
	}
	if req.Generation == m.epoch {
		return nil
	}
	stale := kerr.StaleMemberEpoch
	if m.classic != nil || !req.knowsMemberEpochs() {
		stale = kerr.IllegalGeneration
	}
	if req.Generation > m.epoch {
		return stale
	}
	for _, commit := range req.Commits {
		id := protocol.PartitionID{Topic: commit.TopicID, Index: commit.Partition}
		since, held := m.assigned.since(id)
		if !held {
			since, held = m.revoking.since(id)
		}
		if commit.Err == nil && (!held || req.Generation < since) {
			return stale
		}
	}
	return nil
}
