package replication

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

const (
	// restoreFetchVersion names topics by ID and still has the replica ID that lets a follower answer.
	restoreFetchVersion = 13
	restoreFetchBytes   = 1 << 20
	restoreFetchTimeout = 5 * time.Second
	firstRestoreDelay   = 100 * time.Millisecond
	lastRestoreDelay    = 10 * time.Second
)

// FetchFrom sends a Fetch to another broker. The reply is valid until the next call.
type FetchFrom func(node int32, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error)

// RestoreBadRanges tries once to mend each segment that has damaged records from the other replicas,
// and reports whether any damage is left. Calls must not overlap.
func (m *Manager) RestoreBadRanges(fetch FetchFrom) (left bool) {
	reported := m.unrestored
	m.unrestored = map[*storage.BadRange]bool{}
	for _, log := range m.options.Store.WithBadRanges() {
		p, ok := log.Owner().(*Partition)
		if !ok {
			continue
		}
		var file string
		for _, bad := range log.BadRanges() {
			if bad.File == file {
				continue
			}
			file = bad.File
			err := log.Restore(bad, func(from, upto int64, each func(protocol.Batch) error) error {
				return p.copyRange(fetch, from, upto, each)
			})
			fields := []zap.Field{zap.Stringer("partition", p.name), zap.NamedError("damage", bad)}
			switch m.unrestored[bad] = reported[bad]; {
			case err == nil:
				m.log.Warn("repaired a damaged segment", fields...)
			case errors.Is(err, storage.ErrChanged), p.dropExpiredDamage(fetch):
			case !reported[bad]:
				m.unrestored[bad] = true
				m.log.Error("cannot repair damaged records; they stay unreadable until a replica with a sound copy is in sync, or 'weir log salvage' gives them up",
					append(fields, zap.Error(err))...)
			}
		}
	}
	return len(m.options.Store.WithBadRanges()) > 0
}

// otherEligibleReplicas returns those that could be elected, since any other may hold the history of a leader that an
// unclean election has overruled. The state is nil unless this replica could be elected too.
func (p *Partition) otherEligibleReplicas() (*metadata.Partition, []int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == nil {
		return nil, nil
	}
	eligible := slices.Concat(p.state.ISR, p.state.ELR)
	i := slices.Index(eligible, p.manager.self)
	if i < 0 {
		return nil, nil
	}
	return p.state, slices.Delete(eligible, i, i+1)
}

// copyRange is a storage.Source. One replica takes up where another failed.
func (p *Partition) copyRange(fetch FetchFrom, from, upto int64, each func(protocol.Batch) error) error {
	state, others := p.otherEligibleReplicas()
	if state == nil {
		return storage.ErrChanged // It catches up first, and so learns how the transactions in the range ended.
	}
	var failures []error
	for _, node := range others {
		var err error
		for from < upto && err == nil {
			err = p.copyPiece(fetch, node, state, &from, upto, each)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("broker %d: %w", node, err))
		}
	}
	switch {
	case from >= upto:
		return nil
	case len(failures) == 0:
		return errors.New("no other replica is in sync")
	default:
		return errors.Join(failures...)
	}
}

// copyPiece makes one fetch, and moves *from past what it has dealt with.
func (p *Partition) copyPiece(fetch FetchFrom, node int32, state *metadata.Partition, from *int64, upto int64, each func(protocol.Batch) error) error {
	reply, err := p.readReplica(fetch, node, state, *from)
	if err != nil {
		return err
	}
	if len(reply.RecordBatches) == 0 {
		return fmt.Errorf("it has committed nothing from offset %d on", *from)
	}
	aborted := newAbortedAtSource(reply.AbortedTransactions)
	for rest := reply.RecordBatches; len(rest) > 0 && *from < upto; {
		var b protocol.Batch
		if b, rest, err = protocol.NextBatch(rest); err != nil {
			return err
		}
		if b.NextOffset() <= *from {
			return fmt.Errorf("it answered a fetch of offset %d with earlier records", *from)
		}
		// A replica that was copied from a compacted log never learned of that log's aborted records,
		// and would show them as committed.
		if b.BaseOffset() < upto && (!aborted.holds(b) || p.log.IsAborted(b)) {
			if err := each(b); err != nil {
				return err
			}
		}
		*from = b.NextOffset()
	}
	return nil
}

func (p *Partition) readReplica(fetch FetchFrom, node int32, state *metadata.Partition, from int64) (*kmsg.FetchResponseTopicPartition, error) {
	at := kmsg.NewFetchRequestTopicPartition()
	at.Partition, at.CurrentLeaderEpoch, at.FetchOffset, at.PartitionMaxBytes = p.id.Index, state.LeaderEpoch, from, restoreFetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.MaxBytes = restoreFetchVersion, DebugReplica, restoreFetchBytes
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: p.id.Topic, Partitions: []kmsg.FetchRequestTopicPartition{at}}}
	if from < p.log.Offsets().LastStable {
		req.IsolationLevel = 1 // for the list of aborted transactions
	}
	resp, err := fetch(node, req)
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, errors.Join(errors.New("its reply lacks the partition"), kerr.ErrorForCode(resp.ErrorCode))
	}
	reply := &resp.Topics[0].Partitions[0]
	return reply, kerr.ErrorForCode(reply.ErrorCode)
}

// dropExpiredDamage moves the log's start past the damage that retention or a deletion has removed from every other
// eligible replica, as the election of any of them would. No copy will ever come, and followers cannot fetch past it.
// It reports whether the start moved.
func (p *Partition) dropExpiredDamage(fetch FetchFrom) bool {
	state, others := p.otherEligibleReplicas()
	offsets, gone := p.log.Offsets(), int64(math.MaxInt64)
	for _, node := range others {
		reply, err := p.readReplica(fetch, node, state, offsets.HighWatermark)
		if err != nil {
			return false
		}
		gone = min(gone, reply.LogStartOffset)
	}
	start := offsets.Start
	for _, bad := range p.log.BadRanges() {
		if len(others) > 0 && bad.From < gone {
			start = max(start, min(bad.Upto, gone))
		}
	}
	fx := p.manager.newEffects()
	defer fx.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	if start == offsets.Start || p.state != state || p.closed != nil || p.log.AdvanceStart(start) != nil {
		return false
	}
	p.manager.log.Warn("expiring damaged records that the other replicas have expired", zap.Stringer("partition", p.name), zap.Int64("start", start))
	p.markWatchers(everyone, fx)
	return true
}

// abortedAtSource holds the first offset of each producer's aborted transactions in one reply, in order.
type abortedAtSource map[int64][]int64

func newAbortedAtSource(listed []kmsg.FetchResponseTopicPartitionAbortedTransaction) abortedAtSource {
	aborted := abortedAtSource{}
	for _, t := range listed {
		aborted[t.ProducerID] = append(aborted[t.ProducerID], t.FirstOffset)
	}
	return aborted
}

// holds reports whether b has aborted records. It must be asked about every batch, in order.
func (a abortedAtSource) holds(b protocol.Batch) bool {
	firsts := a[b.ProducerID()]
	if !b.IsTransactional() || len(firsts) == 0 || firsts[0] > b.LastOffset() {
		return false
	}
	if b.IsControl() {
		a[b.ProducerID()] = firsts[1:]
	}
	return !b.IsControl()
}

func (m *Manager) runRestores(ctx context.Context, links Links) {
	var retry <-chan time.Time
	for delay := firstRestoreDelay; wait(ctx, m.options.Store.BadRangeFound(), retry); delay = min(2*delay, lastRestoreDelay) {
		conns := restoreConns{links: links, open: map[int32]*protocol.Conn{}, failed: map[int32]error{}}
		left := m.RestoreBadRanges(func(node int32, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
			return conns.fetch(ctx, node, req)
		})
		for _, conn := range conns.open {
			_ = conn.Close() // Nothing is owed to the other side.
		}
		if retry = time.After(delay); !left {
			retry, delay = nil, firstRestoreDelay
		}
	}
}

// restoreConns serves one round, in which a broker that does not answer is waited for only once.
type restoreConns struct {
	links  Links
	open   map[int32]*protocol.Conn
	failed map[int32]error
}

func (c restoreConns) fetch(ctx context.Context, node int32, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	if err := c.failed[node]; err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, restoreFetchTimeout)
	defer cancel()
	if c.open[node] == nil {
		conn, err := c.links.Dial(ctx, node)
		if c.failed[node] = err; err != nil {
			return nil, err
		}
		c.open[node] = conn
	}
	resp, err := c.open[node].RoundTrip(ctx, req)
	if c.failed[node] = err; err != nil {
		return nil, err
	}
	return resp.(*kmsg.FetchResponse), nil
}
