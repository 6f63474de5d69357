package etcd

import (
	"context"
	"errors"
	"net"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weirmq/weir/async"
)

const (
	// lookInterval is the time between reads that show whether the member in this process works.
	lookInterval = 500 * time.Millisecond
	// secondLookTimeout is short, because by then another member has answered the same read.
	secondLookTimeout = 250 * time.Millisecond
	// promptLooks is how many reads in a row the member must answer before it is used again.
	promptLooks = 6
)

var errDetour = errors.New("the way to etcd changed")

// DetourWhenStuck has an embedded member's store use another member while its own cannot answer, as
// when its disk hangs. The node can then still learn that it was deposed, or act as the controller.
func (s *Store) DetourWhenStuck(dial func(context.Context, string) (net.Conn, error)) {
	own := &ownMember{store: s}
	s.workers.Go(func() {
		for async.Sleep(s.ctx, lookInterval) {
			if others := s.local.otherVoters(); len(others) > 0 && !own.answers(lookInterval) {
				s.detour(own, voters(others, dial))
			}
		}
	})
}

func (s *Server) otherVoters() (addresses []string) {
	for _, m := range Voters(s.Members()) {
		if m.ID != uint64(s.etcd.MemberID()) && m.Address != "" {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// detour returns once the store uses its own member again. An election or a lost quorum, which stop
// the others too, changes nothing.
func (s *Store) detour(own *ownMember, others *remote) {
	others.serve(s)
	defer others.close()
	found, err := others.findMember(s.ctx)
	if err != nil || own.answers(secondLookTimeout) {
		return
	}
	s.log.Warn("this node's etcd member does not answer, perhaps for its disk, so another is used until it does")
	s.router.switchTo(found.client, errDetour)
	defer s.router.switchTo(s.localClient, errDetour)
	for prompt := 0; prompt < promptLooks && async.Sleep(s.ctx, probeInterval); prompt++ {
		if others.check(s.ctx, found) != nil {
			if found, err = others.findMember(s.ctx); err != nil {
				return
			}
			s.router.switchTo(found.client, errDetour)
		}
		if !own.answers(secondLookTimeout) {
			prompt = -1
		}
	}
	if s.ctx.Err() == nil {
		s.log.Info("this node's etcd member answers again")
	}
}

// ownMember looks at the member in this process, with at most one read under way.
type ownMember struct {
	store   *Store
	pending chan bool // the outcome of a read that took too long
}

// answers makes a linearizable read, which needs the member's log and database to be moving.
func (o *ownMember) answers(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(o.store.ctx, timeout)
	defer cancel()
	if o.pending != nil {
		select {
		case <-o.pending:
		case <-ctx.Done():
			return false
		}
	}
	result := make(chan bool, 1)
	o.pending = result
	o.store.workers.Go(func() {
		_, err := o.store.localClient.Get(ctx, o.store.prefix+clockKey, clientv3.WithCountOnly())
		result <- err == nil
	})
	select {
	case ok := <-result:
		o.pending = nil
		return ok
	case <-ctx.Done():
		return false
	}
}
