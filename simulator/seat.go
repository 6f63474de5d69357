package simulator

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// seat is the world of a process's controller.Node: its scheduler, store, images and transport.
type seat struct {
	*host
	process *process
	links   []*link
}

type link struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *link) ended() bool { return l.ctx.Err() != nil }

func (p *process) newSeat() *seat {
	s := &seat{host: &host{simulation: p.simulation, life: p.life, id: p.id}, process: p}
	s.spawn(func(t *task) {
		for i := 0; ; s.links = slices.Delete(s.links, i, i+1) {
			t.await(func() bool {
				i = slices.IndexFunc(s.links, (*link).ended)
				return i >= 0
			})
			s.links[i].cancel()
		}
	})
	return s
}

func (s *seat) Now() time.Time { return s.process.clock() }

func (s *seat) Go(run func()) { s.spawn(func(*task) { run() }) }

func (s *seat) RandomID() protocol.UUID { return s.newID() }

func (s *seat) Pause(ctx context.Context, period time.Duration, early <-chan struct{}) error {
	done := ctx.Done()
	s.running.wait(period, func() bool { return received(early) || received(done) })
	return ctx.Err()
}

func received(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (s *seat) WithTimeout(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	var timer uint64
	s.schedule(limit, event{run: cancel, armed: &timer})
	return ctx, func() {
		timer = 0
		cancel()
	}
}

func (s *seat) Link(ctx context.Context, cancel context.CancelFunc) func() bool {
	l := &link{ctx, cancel}
	s.links = append(s.links, l)
	return func() bool {
		i := slices.Index(s.links, l)
		if i >= 0 {
			s.links = slices.Delete(s.links, i, i+1)
		}
		return i >= 0
	}
}

func hasEnded(ctx context.Context) func() bool { return func() bool { return ctx.Err() != nil } }

func (s *seat) Get(ctx context.Context, prefix string) ([]metadata.KeyValue, int64, error) {
	var revision int64
	keys, err := exchange(s.running, s.etcd.host, storeTimeout, hasEnded(ctx), func(*task) (keys []metadata.KeyValue, err error) {
		keys, revision, err = s.etcd.keys.Get(context.Background(), prefix)
		return keys, err
	})
	return keys, revision, err
}

func (s *seat) Commit(ctx context.Context, txn metadata.Txn) (int64, error) {
	return exchange(s.running, s.etcd.host, storeTimeout, hasEnded(ctx), func(t *task) (int64, error) { return s.etcd.commit(t, txn) })
}

func (s *seat) Image() *metadata.Image { return s.process.image }

func (s *seat) Wait(ctx context.Context, revision int64) (*metadata.Image, error) {
	s.running.await(func() bool { return s.Image().Revision >= revision || ctx.Err() != nil })
	return s.Image(), ctx.Err()
}

func (s *seat) Sync(context.Context) (*metadata.Image, error) {
	err := s.process.catchUp(s.running)
	return s.Image(), err
}

// Call takes a node's ID for its address. A connection that loses a message breaks in the end.
func (s *seat) Call(ctx context.Context, address string, request []byte) ([]byte, error) {
	node, err := strconv.ParseInt(address, 10, 32)
	if err != nil {
		return nil, err
	}
	other := s.processOf(int32(node))
	if other == nil || other.control == nil {
		s.running.sleep(time.Millisecond)
		return nil, errRefused
	}
	return exchange(s.running, other.seat.host, requestTimeout, hasEnded(ctx), func(*task) ([]byte, error) {
		return other.control.Handle(context.Background(), request), nil
	})
}

// consult lets a task of the process use its controller.Node, for a limited time.
func (p *process) consult(t *task, limit time.Duration, use func(context.Context) error) error {
	return outcome(t, func(done func(error)) {
		p.seat.Go(func() {
			ctx, cancel := p.seat.WithTimeout(context.Background(), limit)
			defer cancel()
			done(use(ctx))
		})
	})
}

// administer sends an operator's request through any broker. Unless it gets a definite answer, the
// change may have been made, or may yet be.
func administer(t *task, change func(context.Context, *controller.Client) ([]error, error)) error {
	const limit = 2 * time.Second
	return request(t, pick(t.simulation, t.nodes...).id, limit+requestTimeout, func(t *task, p *process) error {
		return p.consult(t, limit, func(ctx context.Context) error {
			errs, err := change(ctx, p.control.Client())
			return errors.Join(append(errs, err)...)
		})
	})
}
