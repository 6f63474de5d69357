package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
)

const (
	// holdLimit is how long a promoter that has died can keep a mirror from copying, unless it had more time.
	holdLimit = 30 * time.Second
	// settleTime lets leaders make the fetch or two that a still source leaves them.
	settleTime = 5 * time.Second
	pollPause  = 100 * time.Millisecond
)

// promotion makes mirrors of one source writable, once all of them are ready: a group or transaction
// may span them.
type promotion struct {
	*Service
	command *Command
	reply   *Reply
	topics  []*chosen
	from    *survey
	first   *stillness // the source when the promotion began
}

func (s *Service) promote(ctx context.Context, image *metadata.Image, command *Command) *Reply {
	p := &promotion{Service: s, command: command}
	p.reply, p.topics = choose(image, command.Topics)
	err := p.run(ctx, image)
	for _, t := range p.topics {
		if t.report.State == "" {
			t.report.refuse(err)
		}
	}
	return p.reply
}

var errOthers = errors.New("it is ready, but the topics of one command are promoted together")

// verdict fails once any topic has been refused.
func (p *promotion) verdict() error {
	if slices.ContainsFunc(p.reply.Topics, func(t TopicReport) bool { return t.State == Refused }) {
		return errOthers
	}
	return nil
}

// each refuses the topics for which check fails, and then gives the verdict.
func (p *promotion) each(check func(t *chosen) error) error {
	for _, t := range p.topics {
		if err := check(t); err != nil && t.report.State != Refused {
			t.report.refuse(err)
		}
	}
	return p.verdict()
}

func (p *promotion) names() []string { return namesOf(topicsIn(p.topics)) }

func (p *promotion) run(ctx context.Context, image *metadata.Image) error {
	err := p.each(func(t *chosen) error {
		switch {
		case t.Mirror.Stopped != "":
			return fmt.Errorf("its mirror has stopped, so start it again or abandon it: %s", t.Mirror.Stopped)
		case t.Mirror.PromotingUntilMs != 0:
			return errors.New("another promotion of it is under way")
		case t.Mirror.Source != p.topics[0].Mirror.Source:
			return fmt.Errorf("it has another source than %s; promote them apart", p.topics[0].Name)
		}
		return nil
	})
	if err != nil || len(p.topics) == 0 {
		return err
	}
	src, err := p.sourceAt(image, p.topics[0].Mirror.Source)
	if err != nil {
		return err
	}
	if p.from, err = p.connect(ctx, src); err != nil {
		return fmt.Errorf("%w. If the source is gone for good, use `weir migrate abandon`", err)
	}
	defer p.from.Close()
	if p.first, err = p.look(ctx); err != nil {
		return err
	}
	async.Sleep(ctx, p.command.Quiet)
	for _, step := range []func(context.Context) error{p.checkStill, p.checkCaughtUp} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return p.whileHeld(ctx, p.checkHeld, p.carryTheRest, p.checkStill, p.release)
}

func endPromotion(m *metadata.Mirror) { m.PromotingUntilMs = 0 }

// whileHeld stops the copy, with the source's latest settings, and runs the steps. Unless they
// promote a topic, its copy goes on afterwards.
func (p *promotion) whileHeld(ctx context.Context, steps ...func(context.Context) error) error {
	settings, err := p.from.settings(ctx, p.names())
	if err != nil {
		return err
	}
	image, changes := p.currentImage(), []controller.MirrorChange{}
	deadline, _ := ctx.Deadline()
	err = p.each(func(t *chosen) error {
		if t.Topic = cmp.Or(image.TopicByID(t.ID), t.Topic); !t.Mirror.Copying() {
			return errors.New("its mirror was changed meanwhile")
		}
		change, err := p.followTopic(t.Topic, sourceTopic{}, settings[t.Name])
		change.Next.PromotingUntilMs = max(p.Now().Add(holdLimit).UnixMilli(), deadline.UnixMilli())
		changes = append(changes, change)
		return err
	})
	if err != nil {
		return err
	}
	errs := p.change(ctx, changes...)
	for i, t := range p.topics {
		if errs[i] != nil {
			t.report.refuse(errs[i])
		}
		t.apply(changes[i])
	}
	defer p.resume(ctx, errs)
	err = p.verdict()
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i](ctx)
	}
	return err
}

// resume lifts the holds that were placed. One that it cannot lift expires.
func (p *promotion) resume(ctx context.Context, holdErrs []error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTime)
	defer cancel()
	var changes []controller.MirrorChange
	for i, t := range p.topics {
		if holdErrs[i] == nil && t.report.State != Promoted {
			changes = append(changes, edited(t.Topic, endPromotion))
		}
	}
	p.change(ctx, changes...)
}

func (p *promotion) carryTheRest(ctx context.Context) error {
	groups, _, err := p.from.groups(ctx, p.names())
	if err = cmp.Or(err, unreadable(groups)); err != nil {
		return err
	}
	for _, g := range groups {
		p.reply.Groups = append(p.reply.Groups, g.name)
	}
	if err := p.checkNoneMissing(ctx, groups); err != nil {
		return err
	}
	results, err := p.carryFinally(ctx, topicsIn(p.topics), groups)
	if err != nil {
		return err
	}
	failures := map[string]error{}
	for _, r := range results {
		for _, k := range r.Kept {
			differs := fmt.Sprintf("group %s keeps offset %d of %s-%d here, and the source has %d", r.Group, k.Here, k.Topic, k.Partition, k.At)
			if k.Here < k.At {
				p.reply.Notes = append(p.reply.Notes, differs)
			} else { // It has read on here, or the source's was set back. Only the operator knows which.
				failures[k.Topic] = cmp.Or(failures[k.Topic], p.tolerate(differs, "if it has not read that far, use `weir group reset`"))
			}
		}
		for _, topic := range r.Topics {
			err := fmt.Errorf("the offsets of group %s cannot be stored: %w", r.Group, r.Failed)
			if errors.Is(r.Failed, kerr.UnknownMemberID) {
				err = p.tolerate(fmt.Sprintf("group %s has members here, so it cannot be given the offsets that it has at the source", r.Group), "stop it")
			}
			failures[topic] = cmp.Or(failures[topic], err)
		}
	}
	if err := p.each(func(t *chosen) error { return failures[t.Name] }); err != nil {
		return err
	}
	rules, notes, err := p.planACLs(ctx, p.from, p.names(), p.reply.Groups)
	for _, permission := range []kmsg.ACLPermissionType{kmsg.ACLPermissionTypeDeny, kmsg.ACLPermissionTypeAllow} {
		if err == nil {
			err = p.storeACLs(ctx, rules, permission)
		}
	}
	p.reply.ACLs, p.reply.Notes = rules.report(), append(p.reply.Notes, notes...)
	return err
}

func (p *promotion) release(ctx context.Context) error {
	p.makeWritable(ctx, p.topics, Promoted)
	return nil
}

// makeWritable ends the mirrors, and returns once every broker that answers knows it.
func (s *Service) makeWritable(ctx context.Context, topics []*chosen, outcome State) {
	changes := make([]controller.MirrorChange, len(topics))
	for i, t := range topics {
		changes[i] = controller.MirrorChange{Topic: t.ID, Version: t.Mirror.Version}
	}
	for i, err := range s.change(ctx, changes...) {
		if topics[i].report.State = outcome; err != nil {
			topics[i].report.refuse(fmt.Errorf("%w; `weir migrate status` shows whether it is still a mirror", err))
		}
	}
	image, everyone := s.currentImage(), map[int32]*Command{}
	for id := range image.Brokers {
		if image.Brokers[id].Active() {
			everyone[id] = &Command{Action: reportProgress}
		}
	}
	s.askEach(ctx, everyone, func(int32, *Reply, error) {}) // One that does not answer refuses writes a little longer.
}
