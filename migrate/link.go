package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

const (
	// The source is asked who leads what every routePeriod, and after a change or failure once routePause has passed.
	routePeriod = 5 * time.Second
	routePause  = 200 * time.Millisecond
)

// link is this node's connection to one source, for one version of its credentials.
type link struct {
	*Service
	source int
	record []byte
	from   *survey // nil if there are no credentials

	ctx      context.Context
	cancel   context.CancelFunc
	changed  chan struct{}
	done     chan struct{}
	fetchers map[int32]*fetcher // by the source's broker

	mu       sync.Mutex
	cursors  map[protocol.PartitionID]*cursor
	problems map[string]string // the steward's, by topic
	warnedAt map[string]time.Time
}

func (s *Service) newLink(ctx context.Context, image *metadata.Image, number int) *link {
	l := &link{
		Service: s, source: number, record: image.Record(string(sources), sourceName(number)),
		changed: make(chan struct{}, 1), done: make(chan struct{}), fetchers: map[int32]*fetcher{}, warnedAt: map[string]time.Time{},
	}
	l.ctx, l.cancel = context.WithCancel(ctx)
	src, err := s.sourceAt(image, number)
	if err != nil {
		return l // Status says so, if there is a mirror to say it of.
	}
	target, err := src.target()
	var cl *kgo.Client
	if err == nil {
		cl, err = kgo.NewClient(target.Options(s.clientOptions()...)...)
	}
	if err != nil {
		s.Logger.Error("cannot use the credentials of a source", zap.String("source", src.ClusterID), zap.Error(err))
		return l
	}
	l.from = &survey{cl, src.ClusterID}
	return l
}

func (l *link) run() {
	defer close(l.done)
	defer l.carrier.forget(l.Service)
	if l.from == nil {
		return
	}
	defer l.from.Close()
	var stewarding sync.WaitGroup
	defer stewarding.Wait()
	stewarding.Go(l.steward)
	defer l.assign(nil)
	for {
		l.reroute()
		if !async.Sleep(l.ctx, routePause) {
			return
		}
		select {
		case <-l.ctx.Done():
			return
		case <-l.changed:
		case <-time.After(routePeriod):
		}
	}
}

// topics returns the source's mirrors that are being copied.
func (l *link) topics() []*metadata.Topic {
	return l.mirrored(func(m *metadata.Mirror) bool { return m.Source == l.source && m.Copying() })
}

// cursor returns nil if the partition is not being copied here. l may be nil.
func (l *link) cursor(id protocol.PartitionID) *cursor {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cursors[id]
}

// ledHere keeps a cursor for each partition that this node should copy, and returns them in order.
func (l *link) ledHere() (cursors []*cursor, topics []string) {
	byID := map[protocol.PartitionID]*cursor{}
	for _, topic := range l.topics() {
		settings := l.Replicas.Config().Topic(topic.Mirror.Settings, 1)
		for i := range topic.Partitions {
			id := protocol.PartitionID{Topic: topic.ID, Index: int32(i)}
			p := l.Replicas.Partition(id)
			if p == nil {
				continue
			}
			view, err := p.MirrorView(-1)
			if err != nil {
				continue // It is led elsewhere.
			}
			c := l.cursor(id)
			if c == nil || c.partition != p || c.epoch != view.LeaderEpoch || c.mirror.Version != topic.Mirror.Version {
				c = &cursor{
					id: id, topic: topic.Name, mirror: topic.Mirror, settings: settings, partition: p, epoch: view.LeaderEpoch,
					sourceEpoch: -1, caughtUpMs: topic.Mirror.StartedMs, known: knowledge{sourceEnd: -1},
				}
				c.leader.epoch = -1
			}
			byID[id], cursors, topics = c, append(cursors, c), append(topics, topic.Name)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cursors = byID
	return cursors, slices.Compact(topics)
}

// reroute gives each cursor to the fetcher of its partition's leader at the source.
func (l *link) reroute() {
	ctx, cancel := context.WithTimeout(l.ctx, sourceTimeout)
	defer cancel()
	cursors, names := l.ledHere()
	l.stopFaulty(ctx, cursors)
	var topics map[string]sourceTopic
	var failure error
	if len(names) > 0 {
		topics, failure = l.from.topics(ctx, names)
	}
	routes, unrouted := map[int32][]route{}, map[*cursor]error{}
	for _, c := range cursors {
		topic := topics[c.topic]
		switch err := cmp.Or(failure, topic.check(c.mirror)); {
		case err != nil:
			unrouted[c] = err
		case int(c.id.Index) >= len(topic.partitions) || topic.partitions[c.id.Index].Leader < 0:
			unrouted[c] = errors.New("it has no leader at the source")
		default:
			// A broker that is cut off may still name itself, and its log would look truncated.
			if p := topic.partitions[c.id.Index]; p.LeaderEpoch >= c.leader.epoch {
				c.leader.id, c.leader.epoch = p.Leader, p.LeaderEpoch
			}
			routes[c.leader.id] = append(routes[c.leader.id], route{c, c.leader.epoch})
		}
	}
	l.assign(routes)
	for c, err := range unrouted {
		if l.ctx.Err() == nil {
			l.fail(c, err)
		}
	}
	if len(unrouted) > 0 {
		async.Sleep(l.ctx, retryPause)
	}
}

// assign stops every fetcher whose work changes before it starts any, so no cursor ever has two.
func (l *link) assign(routes map[int32][]route) {
	for broker, f := range l.fetchers {
		if !slices.Equal(f.routes, routes[broker]) {
			f.stop()
			delete(l.fetchers, broker)
		}
	}
	for broker := range routes {
		if l.fetchers[broker] == nil {
			l.fetchers[broker] = l.startFetcher(broker, routes[broker])
		}
	}
}

// fail is called by whoever has the cursor at the time.
func (l *link) fail(c *cursor, err error) {
	if c.fail(err, l.Now()) && c.fault() == nil {
		l.warn("a mirror has stalled, and keeps trying", c.topic, fmt.Errorf("partition %d: %w", c.id.Index, err))
	}
	async.Wake(l.changed)
}

// warn logs each message once a minute at most, since an outage hits every partition at once.
func (l *link) warn(message, topic string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.Now(); now.Sub(l.warnedAt[message]) >= time.Minute {
		l.warnedAt[message] = now
		l.Logger.Warn(message, zap.String("topic", topic), zap.Error(err))
	}
}

// stopFaulty stops the whole topic of each cursor that has a fault. If that fails, the next round tries again.
func (l *link) stopFaulty(ctx context.Context, cursors []*cursor) {
	var changes []controller.MirrorChange
	var topics []string
	for _, c := range cursors {
		if f := c.fault(); f != nil && (len(topics) == 0 || topics[len(topics)-1] != c.topic) {
			topics, changes = append(topics, c.topic), append(changes, edited(&metadata.Topic{ID: c.id.Topic, Mirror: c.mirror}, func(m *metadata.Mirror) {
				if m.Stopped, m.Final = f.cause, f.final; f != errRecreated {
					m.Stopped = fmt.Sprintf("partition %d: %s", c.id.Index, f.cause)
				}
			}))
		}
	}
	for i, err := range l.change(ctx, changes...) {
		if err == nil {
			l.Logger.Error("a mirror has stopped", zap.String("topic", topics[i]), zap.String("reason", changes[i].Next.Stopped))
		}
	}
}
