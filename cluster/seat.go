package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/config"
)

// changeTimeout bounds one try at changing etcd's members. Raft drops a change that meets another.
const changeTimeout = time.Second

// admission asks a member to let a node without etcd data join.
type admission struct {
	Member  etcd.Member `json:"member"`
	Process uint64      `json:"process"`
}

// takeSeat starts this node's etcd member and returns once it is a voter with a quorum.
func (m *Member) takeSeat(ctx context.Context) error {
	s := seating{Member: m, id: etcd.NewMemberID()}
	return persist(ctx, m.log, "the controller quorum", func() error { return s.step(ctx) })
}

// seating is the progress of takeSeat.
type seating struct {
	*Member
	id uint64 // the raft ID to join under, or that of the member that last ran
}

func (s *seating) step(ctx context.Context) error {
	heard := s.survey(ctx)
	if err := heard.conflict(); err != nil {
		return permanentError{err}
	}
	if err := s.dropStaleMember(heard); err != nil {
		return permanentError{err}
	}
	if s.server.Load() == nil {
		if err := s.start(ctx, heard); err != nil {
			return err
		}
	}
	server := s.server.Load()
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	select {
	case <-server.Ready():
		return server.TakeSeat(ctx)
	case <-server.Stopped():
		return errors.New("the other members reject this one")
	case <-ctx.Done():
		return errors.Join(errors.New("etcd has no quorum; if most voters are lost for good, stop this node and run `weir cluster recover`"), heard.silence())
	}
}

// dropStaleMember sets the member's data aside if the cluster has gone on without it.
func (s *seating) dropStaleMember(heard survey) error {
	stopped := false
	if server := s.server.Load(); server != nil {
		select {
		case <-server.Stopped():
			stopped = true
		default:
		}
	}
	restored := heard.restoredAs()
	stale := heard.self.HasEtcd && (restored != nil || stopped && heard.expelled(s.id))
	if stopped || stale {
		if err := s.stopServer(); err != nil {
			return err
		}
	}
	if stale {
		aside, err := s.home.setEtcdAside()
		if err != nil {
			return err
		}
		s.log.Warn("this node's etcd member was removed or its metadata restored, so it joins as a new member", zap.String("old_data", aside))
		s.id = etcd.NewMemberID()
	}
	if restored != nil {
		return s.remember(*restored)
	}
	return nil
}

func (s *seating) start(ctx context.Context, heard survey) error {
	options := serverOptions(s.cfg, s.home.etcdDir(), s.log)
	options.Address, options.Secret = s.findAddress(heard), secretOf(s.cfg)
	if !etcd.HasData(options.Dir) {
		entry := heard.entry()
		if entry.refuse != nil {
			return permanentError{entry.refuse}
		}
		if entry.wait != nil {
			return entry.wait
		}
		if !entry.found {
			var err error
			if options.Peers, err = s.seekAdmission(ctx, entry.sponsors, options.Address); err != nil {
				return err
			}
		}
		if _, err := s.home.setEtcdAside(); err != nil { // a database without its log
			return permanentError{err}
		}
	}
	server, err := etcd.Start(options)
	if err != nil && len(options.Peers) > 0 { // another node joined in the meantime
		return errors.Join(err, os.RemoveAll(options.Dir))
	}
	if err != nil {
		return permanentError{err}
	}
	s.id = server.Status().ID
	s.server.Store(server)
	if s.listener == nil && len(etcd.Voters(server.Members())) > 1 {
		return permanentError{fmt.Errorf("%s holds one member of a cluster of several: set controller.quorum.voters, or run `weir cluster recover` to go on alone", s.home.dir)}
	}
	return nil
}

func (s *seating) seekAdmission(ctx context.Context, sponsors []string, address string) (members []etcd.Member, err error) {
	request := admission{Member: etcd.Member{ID: s.id, NodeID: s.cfg.NodeID, Address: address}, Process: s.process}
	for _, sponsor := range sponsors {
		ctx, cancel := context.WithTimeout(ctx, 2*surveyTimeout+changeTimeout)
		members, err = callJSON[[]etcd.Member](ctx, s.peers, sponsor, "", kindAdmit, request)
		cancel()
		if err == nil {
			break
		}
	}
	return members, err
}

func serverOptions(cfg *config.Broker, dir string, log *zap.Logger) etcd.ServerOptions {
	return etcd.ServerOptions{Dir: dir, NodeID: cfg.NodeID, ElectionTimeout: cfg.ControllerQuorumElectionTimeout, QuotaBytes: cfg.Etcd.QuotaBytes, Logger: log}
}

// findAddress prefers the address under which the voters list this node.
func (m *Member) findAddress(heard survey) string {
	if i := slices.IndexFunc(heard.answers, heard.isSelf); i >= 0 {
		m.address = heard.answers[i].voter.Address()
	}
	return m.address
}

func (m *Member) stopServer() error {
	if server := m.server.Swap(nil); server != nil {
		return server.Close()
	}
	return nil
}

func (m *Member) survey(ctx context.Context) survey {
	return survey{self: m.standing(), answers: inParallel(m.cfg.Voters, func(v config.Voter) answer { return ask(ctx, m.peers, v) })}
}

func (m *Member) standing() standing {
	past := *m.past.Load()
	s := standing{Process: m.process, NodeID: m.cfg.NodeID, ClusterID: past.clusterID(), Charter: past.charter, HasEtcd: etcd.HasData(m.home.etcdDir())}
	s.Joined, s.HasRun = m.joined.Load(), s.HasEtcd || past.hasRun()
	for _, v := range m.cfg.Voters {
		name := v.Address()
		if v.ID >= 0 {
			name = fmt.Sprint(v.ID) // nodes may know one another by different addresses
		}
		s.Voters = append(s.Voters, name)
	}
	slices.Sort(s.Voters)
	if server := m.server.Load(); server != nil {
		s.Etcd = new(server.Status())
	}
	return s
}

// admit lets a node join, once it is sure that doing so takes no living member's place.
func (m *Member) admit(ctx context.Context, request admission) ([]etcd.Member, error) {
	joiner, server := request.Member, m.server.Load()
	if server == nil {
		return nil, errStopped
	}
	heard, err := askAt(ctx, m.peers, joiner.Address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the joining node cannot be reached at its address: %w", err)
	case heard.Process != request.Process:
		return nil, fmt.Errorf("another process, with node.id %d, answers at %s", heard.NodeID, joiner.Address)
	case heard.foreignTo(m.standing()):
		return nil, fmt.Errorf("the joining node belongs to another cluster than %q", m.Image().ClusterID)
	}
	for _, old := range server.Members() {
		if old.NodeID != joiner.NodeID || old.Address == joiner.Address {
			continue
		}
		if s, err := askAt(ctx, m.peers, old.Address); err == nil && s.NodeID == joiner.NodeID && s.Process != request.Process {
			return nil, fmt.Errorf("node.id %d is already in use by the node at %s: give each node its own node.id", old.NodeID, old.Address)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if err := m.quorum.checkNotBarred(ctx, joiner.NodeID); err != nil {
		return nil, err
	}
	return server.Admit(ctx, joiner)
}
