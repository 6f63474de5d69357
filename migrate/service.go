// Package migrate copies topics from another cluster at their own offsets, with their settings,
// groups and ACLs, until they are promoted.
//
// Each partition's leader copies for it, and its log is the only record of how far it has come. One
// broker, the steward, follows the rest. Whatever they decide is stored with the topic, in
// metadata.Mirror, so any of them may die at any time.
package migrate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
)

// Node is the broker that a Service is part of.
type Node interface {
	Controller() *controller.Client
	// Sync returns an image that shows every change made so far. The Service has seen it by then.
	Sync(ctx context.Context) (*metadata.Image, error)
	// Dial connects to another broker.
	Dial(ctx context.Context, node int32) (*protocol.Conn, error)
	// Throttle waits until storage can take more.
	Throttle(ctx context.Context) error
	// Coordinator returns the broker that holds a group.
	Coordinator(ctx context.Context, group string) (int32, error)
	// FetchOffsets and CommitOffsets act on a group that is held here. The latter fails with
	// UNKNOWN_MEMBER_ID while the group has members.
	FetchOffsets(ctx context.Context, group string) (map[protocol.TopicPartition]int64, error)
	CommitOffsets(ctx context.Context, group string, offsets []Offset) error
}

// Options are a Service's surroundings.
type Options struct {
	Node     Node
	Replicas *replication.Manager
	// ACLs returns nil if the cluster has no authorizer.
	ACLs   func() *acl.Authorizer
	Logger *zap.Logger
	Now    func() time.Time
}

// Service is one broker's part in every migration.
type Service struct {
	Options
	self    int32
	changed chan struct{}
	carrier carrier
	sealer  *security.Sealer

	mu      sync.Mutex
	image   *metadata.Image
	mirrors map[protocol.TopicID]*metadata.Topic
	links   map[int]*link // by source
}

// New returns a service that does nothing until it runs.
func New(options Options) *Service {
	return &Service{
		Options: options, self: options.Replicas.Config().NodeID, changed: make(chan struct{}, 1),
		sealer:  security.NewSealer(options.Replicas.Config().Authentication().ClusterSecret),
		mirrors: map[protocol.TopicID]*metadata.Topic{}, links: map[int]*link{},
	}
}

// SetImage follows the metadata. Call it once the replicas have their roles in the image.
func (s *Service) SetImage(image *metadata.Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for before, after := range image.ChangedTopics(s.image) {
		if after != nil && after.Mirror != nil {
			s.mirrors[after.ID] = after
		} else if before != nil {
			delete(s.mirrors, before.ID)
		}
	}
	if s.image = image; image.RecordCount(string(sources)) > 0 {
		async.Wake(s.changed)
	}
}

func (s *Service) currentImage() *metadata.Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.image
}

// mirrored returns, by name, the mirrored topics that keep accepts.
func (s *Service) mirrored(keep func(*metadata.Mirror) bool) []*metadata.Topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	var topics []*metadata.Topic
	for _, topic := range s.mirrors {
		if keep(topic.Mirror) {
			topics = append(topics, topic)
		}
	}
	slices.SortFunc(topics, func(a, b *metadata.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

func everyMirror(*metadata.Mirror) bool { return true }

func namesOf(topics []*metadata.Topic) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return names
}

// Run keeps a link to each source for which the cluster holds credentials, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		}
		image := s.currentImage()
		for number := range image.RecordCount(string(sources)) {
			l, record := s.link(number), image.Record(string(sources), sourceName(number))
			if l != nil && bytes.Equal(l.record, record) {
				async.Wake(l.changed)
				continue
			}
			if l != nil {
				l.cancel()
				<-l.done
			}
			l = s.newLink(ctx, image, number)
			s.mu.Lock()
			s.links[number] = l
			s.mu.Unlock()
			running.Go(l.run)
		}
	}
}

func (s *Service) link(source int) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.links[source]
}

// Handle carries out a command. The caller has authorized it.
func (s *Service) Handle(ctx context.Context, command *Command) (*Reply, error) {
	image, err := s.Node.Sync(ctx)
	if err != nil {
		return nil, err
	}
	command.Topics = slices.Compact(slices.Sorted(slices.Values(command.Topics)))
	switch command.Action {
	case Plan, Start:
		return s.start(ctx, image, command)
	case Status:
		return s.status(ctx, image, command.Topics), nil
	case Stop:
		return s.stop(ctx, image, command.Topics), nil
	case Promote:
		return s.promote(ctx, image, command), nil
	case Abandon:
		return s.abandon(ctx, image, command.Topics), nil
	case reportProgress:
		return s.localProgress(image, command.Topics), nil
	case abortTransactions:
		return s.abortLocally(image, command.Topics), nil
	case carryOffsets:
		if command.Offsets != nil {
			return &Reply{Carried: s.carrier.receive(ctx, s, command.Offsets)}, nil
		}
	}
	return nil, protocol.Errorf(kerr.InvalidRequest, "this weir does not know the migration command %.40q", command.Action)
}

// peerTimeout bounds a question to another broker, which may have just died.
const peerTimeout = 10 * time.Second

// askNode has any broker, this one included, handle a command.
func (s *Service) askNode(ctx context.Context, node int32, command Command) (_ *Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if node == s.self {
		return s.Handle(ctx, &command)
	}
	conn, err := s.Node.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	return Ask(ctx, conn.RoundTrip, &command, peerTimeout)
}

// askEach asks several brokers at once, and calls use with one answer at a time.
func (s *Service) askEach(ctx context.Context, commands map[int32]*Command, use func(node int32, reply *Reply, err error)) {
	var asking sync.WaitGroup
	var using sync.Mutex
	for _, node := range slices.Sorted(maps.Keys(commands)) {
		asking.Go(func() {
			reply, err := s.askNode(ctx, node, *commands[node])
			using.Lock()
			defer using.Unlock()
			use(node, reply, err)
		})
	}
	asking.Wait()
}

// edited returns the change that edit makes to a copy of the topic's mirror.
func edited(topic *metadata.Topic, edit func(*metadata.Mirror)) controller.MirrorChange {
	next := new(*topic.Mirror)
	edit(next)
	return controller.MirrorChange{Topic: topic.ID, Version: topic.Mirror.Version, Next: next}
}

// change returns an error or nil for each change.
func (s *Service) change(ctx context.Context, changes ...controller.MirrorChange) []error {
	errs, err := s.Node.Controller().ChangeMirrors(ctx, changes)
	if err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	return errs
}
