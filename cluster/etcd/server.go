// Package etcd keeps the cluster's metadata in etcd, embedded in the node or external to it.
package etcd

import (
	"context"
	"expvar"
	"fmt"
	"math"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/types"
	serverconfig "go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/features"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/weirmq/weir/security"
)

const (
	// electionTicks is finer than etcd's 10, so that two followers seldom time out in the same tick.
	electionTicks = 15
	// loneElectionTimeout only sets how often a member without peers wakes up.
	loneElectionTimeout = 15 * time.Second
	handoverTimeout     = 500 * time.Millisecond
	// noAddress stands for the address of a member that does not listen. Nothing dials it.
	noAddress = "127.0.0.1:0"

	maxTxnOps       = 128 // the limits of an external etcd, so that both kinds behave alike
	maxRequestBytes = 1536 << 10
)

// etcd preallocates two log files and offers only this variable for their size, 64 MB by default.
var shrinkLogFiles = sync.OnceFunc(func() { wal.SegmentSizeBytes = 8 << 20 })

// ServerOptions describes an embedded member.
type ServerOptions struct {
	Dir     string
	NodeID  int32
	Address string // where other members reach this one; empty if it does not listen
	// Peers is the answer of Admit, for a member that joins. With no Peers and no data in Dir,
	// the member founds a cluster of one.
	Peers []Member
	// Alone makes the member forget its peers. It is for reading a copy of a stopped member's data.
	Alone           bool
	ElectionTimeout time.Duration
	QuotaBytes      int64            // 0 means etcd's 2 GiB
	Secret          *security.Secret // nil is none
	Logger          *zap.Logger
}

// Server is an embedded etcd member. It opens no socket to listen on: see ServeRaft and ServeClient.
type Server struct {
	etcd    *etcdserver.EtcdServer
	address string
	log     *zap.Logger
	network func() *network // started on first use

	handingOver   sync.WaitGroup
	reconfiguring sync.Mutex // raft drops a membership change made while another is pending
}

// HasData reports whether dir holds a member's log, and with it the member's identity and votes.
func HasData(dir string) bool { return wal.Exist(datadir.ToWALDir(dir)) }

// Start runs a member. It does not wait for a quorum: see Ready.
func Start(o ServerOptions) (*Server, error) {
	shrinkLogFiles()
	hook := &panicHook{exit: os.Exit}
	o.Logger = o.Logger.WithOptions(zap.WithPanicHook(hook))
	var etcd *etcdserver.EtcdServer
	err := hook.open(func() (err error) {
		etcd, err = newServer(o.serverConfig(), o.Secret)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("starting etcd in %s: %w", o.Dir, err)
	}
	etcd.Start()
	s := &Server{etcd: etcd, address: o.Address, log: o.Logger}
	s.network = sync.OnceValue(func() *network { return startNetwork(etcd) })
	etcd.GoAttach(s.electSoleVoter)
	return s, nil
}

func (o ServerOptions) serverConfig() serverconfig.ServerConfig {
	logger := quiet(o.Logger)
	name, own := memberName(o.NodeID), types.URLs{memberURL(o.Address)}
	initial := types.URLsMap{name: own}
	for _, m := range o.Peers {
		initial[memberName(m.NodeID)] = types.URLs{memberURL(m.Address)}
	}
	timeout := o.ElectionTimeout
	if o.Address == "" {
		timeout = loneElectionTimeout
	}
	return serverconfig.ServerConfig{
		Name:                name,
		DataDir:             o.Dir,
		PeerURLs:            own,
		ClientURLs:          own,
		InitialPeerURLsMap:  initial,
		InitialClusterToken: strconv.FormatUint(NewMemberID(), 16),
		NewCluster:          len(o.Peers) == 0,
		ForceNewCluster:     o.Alone,
		MaxLearners:         64,

		TickMs:        uint(max(timeout.Milliseconds()/electionTicks, 1)),
		ElectionTicks: electionTicks,
		PreVote:       true,

		// Frequent snapshots keep restarts short and the raft log, which lives in memory, small.
		SnapshotCount:          500,
		SnapshotCatchUpEntries: 200,
		MaxSnapFiles:           2,
		MaxWALFiles:            2,
		BackendBatchInterval:   time.Second, // durability comes from the log, which is synced on every write
		BackendFreelistType:    bolt.FreelistMapType,
		QuotaBackendBytes:      o.QuotaBytes,

		MaxTxnOps:                   maxTxnOps,
		MaxRequestBytes:             maxRequestBytes,
		MaxConcurrentStreams:        math.MaxUint32,
		WarningApplyDuration:        time.Minute,
		WarningUnaryRequestDuration: time.Minute,
		Logger:                      logger,
		ServerFeatureGate:           features.NewDefaultServerFeatureGate(name, logger),
	}
}

// electSoleVoter spares a cluster of one the election timeout, by handing the member the message
// that asks a follower to campaign now.
func (s *Server) electSoleVoter() {
	id := uint64(s.etcd.MemberID())
	campaign := &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id}
	for s.etcd.Lead() == 0 {
		voters := Voters(s.Members())
		hasPeers := slices.ContainsFunc(voters, func(m Member) bool { return m.ID != id })
		if hasPeers && s.address != "" { // one that does not listen may be about to forget its peers
			return
		}
		if len(voters) > 0 && !hasPeers && s.replayed() && s.etcd.Process(context.Background(), campaign) != nil {
			return // the member is stopping
		}
		select {
		case <-s.etcd.StoppingNotify():
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// replayed reports whether raft knows that the member has applied its log. etcd may compact the
// log just before it tells raft so, and a campaign in between panics on the missing entries.
func (s *Server) replayed() bool {
	// etcd shows raft's own view only through this variable, and only for the process's newest member.
	if variable, ok := expvar.Get("raft.status").(expvar.Func); ok {
		if status, ok := variable().(raft.Status); ok && status.ID == uint64(s.etcd.MemberID()) {
			return status.Applied >= status.GetCommit()
		}
	}
	return s.etcd.AppliedIndex() >= s.etcd.CommittedIndex()
}

// Ready is closed once the member has reached a quorum and caught up with it.
func (s *Server) Ready() <-chan struct{} { return s.etcd.ReadyNotify() }

// Stopped is closed when the member has stopped. Before Close, that means it was removed from the cluster.
func (s *Server) Stopped() <-chan struct{} { return s.etcd.StopNotify() }

// HandOver gives raft leadership to another member, if this one has it, to spare the cluster an election.
func (s *Server) HandOver() {
	done := make(chan struct{})
	s.handingOver.Go(func() {
		defer close(done)
		if err := s.etcd.TryTransferLeadershipOnShutdown(); err != nil {
			s.log.Debug("etcd's leadership was not handed over", zap.Error(err))
		}
	})
	select {
	case <-done:
	case <-time.After(handoverTimeout): // etcd would wait many seconds for a successor that is itself stopping
	}
}

// Close hands over raft leadership and stops.
func (s *Server) Close() error {
	s.HandOver()
	s.etcd.HardStop()
	s.handingOver.Wait()
	if s.address == "" {
		return nil
	}
	return s.network().close()
}

func memberURL(address string) url.URL {
	if address == "" {
		address = noAddress
	}
	return url.URL{Scheme: "http", Host: address}
}

// Store returns a store that reaches this member without a socket. Close it before the member.
func (s *Server) Store() *Store {
	client := v3client.New(s.etcd)
	store := newStore(embeddedPrefix, embeddedHistory, s.log)
	store.local, store.localClient = s, client
	changed := s.etcd.LeaderChangedNotify()
	store.router.switchTo(client, nil)
	store.workers.Go(func() {
		for {
			select {
			case <-changed:
				changed = s.etcd.LeaderChangedNotify()
				store.router.renew(client, errLeaderChanged)
			case <-store.ctx.Done():
				store.router.switchTo(nil, errClosed)
				_ = client.Close() // without a connection it only reports its own cancellation
				return
			}
		}
	})
	return store
}
