package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

const (
	neverCarried = "users, quotas, broker and group settings, and transactional IDs are not carried"
	// shortTombstoneLife is how soon a source may forget deletions before a plan warns of it.
	shortTombstoneLife = time.Hour
	// partitionsPerCreation is the controller's limit for one request.
	partitionsPerCreation = 10_000
)

// launch is one plan or start.
type launch struct {
	*Service
	command *Command
	image   *metadata.Image
	from    *survey
	source  int
	reply   *Reply
	entries []*launchEntry // the topics that have not been refused
	rules   rules
}

type launchEntry struct {
	report   *TopicReport
	topic    sourceTopic
	starts   []int64
	existing *metadata.Topic // its mirror, if it has one already
}

func (s *Service) start(ctx context.Context, image *metadata.Image, command *Command) (*Reply, error) {
	if err := controller.CheckMirrorSupport(image); err != nil {
		return nil, err
	}
	from, err := s.connect(ctx, &source{Servers: command.Servers, Properties: command.Properties})
	if err != nil {
		return nil, err
	}
	defer from.Close()
	l := &launch{Service: s, command: command, image: image, from: from, reply: new(Reply)}
	steps := []func(context.Context) error{l.chooseTopics, l.measure, l.chooseSettings, l.validate, l.chooseGroupsAndACLs}
	if command.Action == Start {
		steps = append(steps, l.begin)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
		l.entries = slices.DeleteFunc(l.entries, func(e *launchEntry) bool { return e.report.State == Refused })
		if len(l.entries) == 0 {
			break
		}
	}
	return l.reply, nil
}

func (l *launch) note(format string, args ...any) {
	l.reply.Notes = append(l.reply.Notes, fmt.Sprintf(format, args...))
}

func (l *launch) names() (names []string) {
	for _, e := range l.entries {
		names = append(names, e.report.Name)
	}
	return names
}

func isInternal(name string, topic sourceTopic) bool {
	return topic.internal || protocol.IsInternalTopic(name) || name == "__share_group_state" || name == "__remote_log_metadata"
}

func (l *launch) chooseTopics(ctx context.Context) error {
	topics, err := l.from.topics(ctx, l.command.Topics)
	if err != nil {
		return err
	}
	if l.source, _, err = findSource(l.image, l.from.clusterID); err != nil {
		return err
	}
	if len(l.command.Topics) == 0 {
		maps.DeleteFunc(topics, isInternal)
	}
	l.reply.Source, l.reply.Topics = l.from.clusterID, make([]TopicReport, len(topics))
	for i, name := range slices.Sorted(maps.Keys(topics)) {
		e := &launchEntry{report: &l.reply.Topics[i], topic: topics[name], existing: l.image.Topic(name)}
		*e.report = TopicReport{Name: name, State: Ready, PartitionCount: len(e.topic.partitions), Lag: -1}
		if err := l.admit(name, e); err != nil {
			e.report.refuse(err)
		}
		l.entries = append(l.entries, e)
	}
	return nil
}

func (l *launch) admit(name string, e *launchEntry) error {
	switch here := e.existing; {
	case isInternal(name, e.topic):
		return protocol.Errorf(kerr.InvalidTopicException, "it is the brokers' own; group offsets are carried with the topics that they belong to")
	case here == nil:
		return e.topic.err
	case here.Mirror == nil:
		return protocol.Errorf(kerr.TopicAlreadyExists, "this cluster already has a topic of that name")
	case here.Mirror.Source != l.source:
		return protocol.Errorf(kerr.TopicAlreadyExists, "this cluster already mirrors a topic of that name from another cluster")
	case here.Mirror.Final:
		return fmt.Errorf("its mirror cannot go on, so delete it and start again: %s", here.Mirror.Stopped)
	case here.Mirror.PromotingUntilMs != 0:
		return errors.New("it is being promoted")
	}
	return e.topic.check(e.existing.Mirror)
}

func (l *launch) measure(ctx context.Context) error {
	starts, err := l.from.boundary(ctx, logStarts, l.names())
	if err != nil {
		return err
	}
	ends, err := l.from.boundary(ctx, logEnds, l.names())
	if err != nil {
		return err
	}
	for _, e := range l.entries {
		first, startErr := starts.of(e.report.Name, len(e.topic.partitions))
		last, endErr := ends.of(e.report.Name, len(e.topic.partitions))
		if err := cmp.Or(startErr, endErr); err != nil {
			e.report.refuse(err)
		} else if e.existing == nil {
			e.starts, e.report.Lag = first, 0
			for i := range first {
				e.report.Lag += last[i] - first[i]
			}
		}
	}
	return nil
}

func (l *launch) chooseSettings(ctx context.Context) error {
	described, err := l.from.settings(ctx, l.names())
	if err != nil {
		return err
	}
	here := l.Replicas.Config()
	for _, e := range l.entries {
		name, r := e.report.Name, e.report
		if err := described[name].err; err != nil {
			r.refuse(err)
			continue
		}
		var left []string
		r.Settings, left = carrySettings(here, described[name].entries)
		for _, reason := range left {
			l.note("topic %s: the setting %s", name, reason)
		}
		if effective := here.Topic(r.Settings, 1); effective.Compact && effective.DeleteRetentionMs < shortTombstoneLife.Milliseconds() {
			l.note("topic %s: the source forgets deletions after delete.retention.ms=%d, and a copy that is behind for longer stops; raise it there first",
				name, effective.DeleteRetentionMs)
		}
		theirs := len(e.topic.partitions[0].Replicas)
		r.ReplicationFactor = cmp.Or(int(l.command.ReplicationFactor), min(max(theirs, here.DefaultReplicationFactor), len(l.image.Brokers)))
		if e.existing != nil {
			r.ReplicationFactor = len(e.existing.Partitions[0].Replicas)
		} else if r.ReplicationFactor < theirs {
			l.note("topic %s: it has %d replicas at the source, and gets %d", name, theirs, r.ReplicationFactor)
		}
	}
	return nil
}

func (l *launch) validate(ctx context.Context) error { return l.create(ctx, true) }

func (l *launch) create(ctx context.Context, validateOnly bool) error {
	rest := slices.DeleteFunc(slices.Clone(l.entries), func(e *launchEntry) bool { return e.existing != nil })
	for len(rest) > 0 {
		var topics []controller.NewTopic
		for partitions, i := 0, 0; i < len(rest); i++ {
			e := rest[i]
			if partitions += len(e.starts); i > 0 && partitions > partitionsPerCreation {
				break
			}
			topics = append(topics, controller.NewTopic{
				Name: e.report.Name, Partitions: int32(len(e.starts)), ReplicationFactor: int16(e.report.ReplicationFactor), Configs: e.report.Settings,
				Mirror: &metadata.Mirror{
					Source: l.source, TopicID: e.topic.id, StartedMs: l.Now().UnixMilli(),
					Starts: e.starts, Settings: e.report.Settings, SkipDeleted: l.command.SkipDeleted,
				},
			})
		}
		created, err := l.Node.Controller().CreateTopics(ctx, topics, validateOnly)
		if err != nil {
			return err
		}
		for i, result := range created {
			if result.Err != nil {
				rest[i].report.refuse(result.Err)
			}
		}
		rest = rest[len(topics):]
	}
	return nil
}

func (l *launch) chooseGroupsAndACLs(ctx context.Context) error {
	groups, shared, err := l.from.groups(ctx, l.names())
	if err != nil {
		return err
	}
	for _, g := range groups {
		if g.err != nil {
			l.note("group %s: its offsets cannot be read, and promotion will need them: %v", g.name, g.err)
		} else {
			l.reply.Groups = append(l.reply.Groups, g.name)
		}
	}
	if len(shared) > 0 {
		l.note("the progress of share groups is not carried: %s", strings.Join(shared, ", "))
	}
	var notes []string
	l.rules, notes, err = l.planACLs(ctx, l.from, l.names(), l.reply.Groups)
	l.reply.ACLs, l.reply.Notes = l.rules.report(), append(append(l.reply.Notes, notes...), neverCarried)
	return err
}

// begin stores the plan. Running it again completes one that failed half-way.
func (l *launch) begin(ctx context.Context) (err error) {
	if l.source, err = l.storeSource(ctx, l.from.clusterID, func(*source) error { return nil }); err != nil {
		return err
	}
	if err := l.storeACLs(ctx, l.rules, kmsg.ACLPermissionTypeDeny); err != nil {
		return err
	}
	if err := l.create(ctx, false); err != nil {
		return err
	}
	// Credentials follow the topics, since those of a source that has none are erased.
	_, err = l.storeSource(ctx, l.from.clusterID, func(src *source) error {
		src.Servers, src.Properties, src.Starts = l.command.Servers, l.command.Properties, src.Starts+1
		return src.seal(l.sealer)
	})
	if err != nil {
		return fmt.Errorf("the topics exist, but nothing is copied until start succeeds: %w", err)
	}
	for _, e := range l.entries {
		if topic := e.existing; topic != nil && (topic.Mirror.Stopped != "" || l.command.SkipDeleted && !topic.Mirror.SkipDeleted) {
			resume := edited(topic, func(m *metadata.Mirror) { m.Stopped, m.SkipDeleted = "", m.SkipDeleted || l.command.SkipDeleted })
			if err := l.change(ctx, resume)[0]; err != nil {
				e.report.refuse(err)
			}
		}
		if e.report.State == Refused {
			delete(l.rules, acl.Topic(e.report.Name)) // The name may be another topic's by now.
		} else {
			e.report.State = Copying
		}
	}
	l.reply.ACLs = l.rules.report()
	return l.storeACLs(ctx, l.rules, kmsg.ACLPermissionTypeAllow)
}
