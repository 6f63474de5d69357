package controller

import (
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/protocol"
)

// changeKind is something that happens to a partition and that operators want explained.
type changeKind int

const (
	leaderElected changeKind = iota
	leaderLost
	leftISR
	joinedISR
	changeKinds
)

// cause is why it happened.
type cause int

const (
	causeFenced cause = iota
	causeStopping
	causeRestarted
	causeStalled
	causeUnregistered
	causeLogFailed
	causeReassigned
	causeLagging
	causeCaughtUp
	causePreferred
	causeRecovered
	causeUnclean
	causes
)

var causeTexts = [causes]struct{ label, sentence string }{
	causeFenced:       {"fenced", "the broker sends no heartbeats"},
	causeStopping:     {"shutdown", "the broker is shutting down"},
	causeRestarted:    {"restart", "the broker restarted"},
	causeStalled:      {"hung_disk", "the broker's disk hangs, is slow or is almost full"},
	causeUnregistered: {"unregistered", "the broker was unregistered"},
	causeLogFailed:    {"log_failed", "the broker's log failed"},
	causeReassigned:   {"reassignment", "a reassignment removed the broker"},
	causeLagging:      {"lagging", "the broker fell behind for longer than replica.lag.time.max.ms"},
	causeCaughtUp:     {"caught_up", "the broker caught up with the leader"},
	causePreferred:    {"preferred", "the preferred leader is in sync"},
	causeRecovered:    {"recovery", "a replica that holds every acknowledged record became available"},
	causeUnclean:      {"unclean", "no available replica was known to hold every acknowledged record"},
}

// change is all that happened in one batch for one cause. broker is the former leader, or the replica
// that left or joined.
type change struct {
	kind   changeKind
	cause  cause
	broker int32
}

// changeLog gathers a batch's changes, so that failing over 10,000 partitions takes a few lines.
type changeLog struct {
	before, after *metadata.Image
	order         []change
	partitions    map[change][]protocol.TopicPartition
}

func (l *changeLog) add(c change, name protocol.TopicPartition) {
	if l.partitions == nil {
		l.partitions = map[change][]protocol.TopicPartition{}
	}
	if l.partitions[c] == nil {
		l.order = append(l.order, c)
	}
	l.partitions[c] = append(l.partitions[c], name)
}

// explainChanges compares the images around a batch. lossy names the partitions of its unclean elections.
func explainChanges(before, after *metadata.Image, lossy []string) *changeLog {
	l, unclean := &changeLog{before: before, after: after}, setOf(lossy)
	for was, now := range after.ChangedTopics(before) {
		if was == nil || now == nil {
			continue
		}
		for i, old := range was.Partitions {
			name := protocol.TopicPartition{Topic: now.Name, Index: int32(i)}
			if p := now.Partition(name.Index); p != nil && p != old {
				l.explain(name, old, p, len(unclean) > 0 && unclean[name.String()])
			}
		}
	}
	return l
}

func (l *changeLog) explain(name protocol.TopicPartition, old, p *metadata.Partition, lossy bool) {
	switch {
	case p.Leader == old.Leader && p.LeaderBrokerEpoch == old.LeaderBrokerEpoch:
	case lossy:
		l.add(change{leaderElected, causeUnclean, old.Leader}, name)
	case old.Leader == none:
		l.add(change{leaderElected, causeRecovered, none}, name)
	case p.Leader == none:
		l.add(change{leaderLost, l.trouble(old.Leader, old, p, causeLogFailed), old.Leader}, name)
	default:
		l.add(change{leaderElected, l.trouble(old.Leader, old, p, causePreferred), old.Leader}, name)
	}
	if len(p.Replicas) == 1 && len(old.Replicas) == 1 {
		return // Its ISR is its leader.
	}
	for _, id := range without(old.ISR, p.ISR...) {
		l.add(change{leftISR, l.trouble(id, old, p, causeLagging), id}, name)
	}
	for _, id := range without(p.ISR, old.ISR...) {
		if id != p.Leader {
			l.add(change{joinedISR, causeCaughtUp, id}, name)
		}
	}
}

// trouble returns what is wrong with a broker's replica, or otherwise if nothing is.
func (l *changeLog) trouble(id int32, old, p *metadata.Partition, otherwise cause) cause {
	broker, earlier := l.after.Brokers[id], l.before.Brokers[id]
	switch {
	case broker == nil:
		return causeUnregistered
	case earlier == nil || earlier.Epoch != broker.Epoch:
		return causeRestarted
	case broker.ShuttingDown:
		return causeStopping
	case broker.Fenced:
		return causeFenced
	case broker.Stalled:
		return causeStalled
	case slices.Contains(p.Offline, id) || slices.Contains(old.Offline, id):
		return causeLogFailed
	case !slices.Contains(p.Replicas, id):
		return causeReassigned
	case broker.Slow:
		return causeStalled
	}
	return otherwise
}

// changeCounts counts what a node has committed while it was the controller.
type changeCounts [changeKinds][causes]atomic.Int64

const partitionsPerLine = 100

var changeMessages = [changeKinds]string{
	leaderElected: "elected new leaders", leaderLost: "partitions have no leader",
	leftISR: "a replica left in-sync sets", joinedISR: "a replica joined in-sync sets",
}

// report logs and counts a batch that has committed. Below the debug level a line names only its first partitions.
func (n *Node) report(l *changeLog) {
	for _, c := range l.order {
		partitions, level := l.partitions[c], zap.InfoLevel
		n.changes[c.kind][c.cause].Add(int64(len(partitions)))
		if n.opts.Address != "" && c.kind == leaderLost {
			level = zap.WarnLevel
		}
		named, broker := partitions, zap.Int32("broker", c.broker)
		if n.log.Level() > zap.DebugLevel {
			named = named[:min(len(named), partitionsPerLine)]
		}
		if c.broker == none {
			broker = zap.Skip()
		}
		n.log.Named("controller").Log(level, changeMessages[c.kind], zap.String("reason", causeTexts[c.cause].sentence), broker,
			zap.Int("count", len(partitions)), zap.Stringers("partitions", named))
	}
}

// Ruling reports whether this node is the controller.
func (n *Node) Ruling() bool { return n.reign.Load() != nil }

// CollectChanges reports the elections and changes of in-sync sets that this node has made.
func (n *Node) CollectChanges(s *metrics.Scrape) {
	for c := range causes {
		text := causeTexts[c]
		if c != causeLagging && c != causeCaughtUp {
			s.Counter("weir_leader_elections_total", "Leaders that this node elected as the controller.", float64(n.changes[leaderElected][c].Load()), "reason", text.label)
		}
		if c <= causeLagging {
			s.Counter("weir_isr_shrinks_total", "Replicas that this node, as the controller, took out of in-sync sets.", float64(n.changes[leftISR][c].Load()), "reason", text.label)
		}
	}
	s.Counter("weir_isr_expands_total", "Replicas that this node, as the controller, added to in-sync sets.", float64(n.changes[joinedISR][causeCaughtUp].Load()))
}

// reason says why a node took over as the controller.
func (s succession) reason() string {
	switch {
	case s.afterIsolation:
		return "the last controller heard too few brokers and yielded"
	case s.predecessor == none:
		return "there was no controller"
	case s.fate == broken:
		return "connections to the last controller are refused"
	case s.fate == unanswered:
		return "the last controller does not answer"
	}
	return "the last controller restarted, or cannot reach etcd"
}
