package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
)

const (
	stewardPeriod = time.Second
	// stewardRest keeps a source with very many groups from being asked for them without pause.
	stewardRest    = 4
	maxStewardRest = time.Minute
)

// stewardOf returns the broker that follows what is not in the logs. Two at once do no harm.
func stewardOf(image *metadata.Image) int32 {
	for _, id := range image.BrokerIDs() {
		if image.Brokers[id].Active() {
			return id
		}
	}
	return metadata.None
}

func (l *link) steward() {
	for pause := stewardPeriod / 10; async.Sleep(l.ctx, pause); {
		began, problems := l.Now(), map[string]string{}
		if stewardOf(l.currentImage()) == l.self {
			ctx, cancel := context.WithTimeout(l.ctx, 2*sourceTimeout)
			if err := errors.Join(l.tidy(ctx), l.reseal(ctx), l.follow(ctx, problems)); err != nil && l.ctx.Err() == nil {
				problems[""] = err.Error()
			}
			cancel()
		}
		for topic, problem := range problems {
			l.warn("a source's settings, partitions or group offsets cannot be followed", topic, errors.New(problem))
		}
		l.carrier.forget(l.Service)
		l.mu.Lock()
		l.problems = problems
		l.mu.Unlock()
		pause = min(max(stewardPeriod, stewardRest*l.Now().Sub(began)), maxStewardRest)
	}
}

// problemOf returns what the steward last failed to do for a topic. l may be nil.
func (l *link) problemOf(topic string) string {
	if l == nil {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.problems[topic], l.problems[""])
}

// tidy resumes the mirrors whose promoter has died, and erases credentials that no mirror needs.
func (l *link) tidy(ctx context.Context) error {
	ofSource := func(m *metadata.Mirror) bool { return m.Source == l.source }
	topics := l.mirrored(ofSource)
	if len(topics) == 0 {
		return l.Node.Controller().ChangeRecords(ctx, func(image *metadata.Image) ([]metadata.RecordChange, error) {
			src, err := sources.Get(image, sourceName(l.source))
			if err != nil || src == nil || len(l.mirrored(ofSource)) > 0 {
				return nil, err
			}
			src.Servers, src.Properties, src.Sealed = "", nil, nil
			return []metadata.RecordChange{sources.Set(image, sourceName(l.source), src)}, nil
		})
	}
	var changes []controller.MirrorChange
	for _, topic := range topics {
		if until := topic.Mirror.PromotingUntilMs; until != 0 && until < l.Now().UnixMilli() {
			changes = append(changes, edited(topic, endPromotion))
		}
	}
	return errors.Join(slices.DeleteFunc(l.change(ctx, changes...), lostRace)...)
}

// reseal keeps the stored credentials under the first item of cluster.secret, so that they outlive the others.
func (l *link) reseal(ctx context.Context) error {
	plan := func(image *metadata.Image) ([]metadata.RecordChange, error) {
		src, err := sources.Get(image, sourceName(l.source))
		if err != nil || src == nil {
			return nil, err
		}
		src, current, err := src.opened(l.sealer)
		if err != nil || current {
			return nil, err
		}
		err = src.seal(l.sealer)
		return []metadata.RecordChange{sources.Set(image, sourceName(l.source), src)}, err
	}
	if changes, err := plan(l.currentImage()); len(changes) == 0 {
		return err
	}
	return l.Node.Controller().ChangeRecords(ctx, plan)
}

func lostRace(err error) bool {
	return errors.Is(err, controller.ErrMirrorChanged) || errors.Is(err, kerr.UnknownTopicID)
}

// follow takes over the source's new partitions, settings and group offsets.
func (l *link) follow(ctx context.Context, problems map[string]string) error {
	topics := l.topics()
	if len(topics) == 0 {
		return nil
	}
	described, err := l.from.topics(ctx, namesOf(topics))
	if err != nil {
		return err
	}
	// The leaders report these.
	topics = slices.DeleteFunc(topics, func(t *metadata.Topic) bool { return described[t.Name].check(t.Mirror) != nil })
	if len(topics) == 0 {
		return nil
	}
	settings, err := l.from.settings(ctx, namesOf(topics))
	if err != nil {
		return err
	}
	for _, topic := range topics {
		change, err := l.followTopic(topic, described[topic.Name], settings[topic.Name])
		if len(change.Settings) > 0 || int(change.Partitions) > len(topic.Partitions) {
			err = cmp.Or(l.change(ctx, change)[0], err)
		}
		if err != nil && !lostRace(err) {
			problems[topic.Name] = "the source's settings or partitions cannot be followed: " + err.Error()
		}
	}
	return l.followGroups(ctx, topics, problems)
}

// followTopic returns the change that applies what has changed at the source. That of partitions is valid even with an error.
func (s *Service) followTopic(topic *metadata.Topic, described sourceTopic, settings sourceSettings) (controller.MirrorChange, error) {
	carried := topic.Mirror.Settings
	if settings.err == nil {
		carried, _ = carrySettings(s.Replicas.Config(), settings.entries)
	}
	change := edited(topic, func(m *metadata.Mirror) { m.Settings = maps.Clone(carried) })
	change.Partitions, change.Settings = int32(len(described.partitions)), settingChanges(topic.Mirror.Settings, carried)
	return change, settings.err
}

func (l *link) followGroups(ctx context.Context, topics []*metadata.Topic, problems map[string]string) error {
	groups, _, err := l.from.groups(ctx, namesOf(topics))
	if err != nil || len(groups) == 0 {
		return err
	}
	// An offset beyond the copy would make a consumer that moves early start afresh.
	progress, _ := l.askLeaders(ctx, reportProgress, topics)
	for i := range groups {
		g := &groups[i]
		if g.err != nil {
			problems[""] = fmt.Sprintf("the offsets of group %s cannot be read: %v", g.name, g.err)
		}
		var reachable []Offset
		for _, o := range g.offsets {
			if known := progress[o.Topic]; o.Partition >= 0 && int(o.Partition) < len(known) && known[o.Partition].Verified {
				o.At = min(o.At, known[o.Partition].End)
				reachable = append(reachable, o)
			}
		}
		g.offsets = reachable
	}
	results, err := l.carry(ctx, topics, groups, false)
	for _, r := range results {
		if r.Failed == nil || errors.Is(r.Failed, kerr.UnknownMemberID) || kerr.IsRetriable(kerr.ErrorForCode(r.Failed.Code)) {
			continue
		}
		for _, topic := range r.Topics {
			problems[topic] = fmt.Sprintf("the offsets of group %s cannot be stored: %v", r.Group, r.Failed)
		}
	}
	return err
}
