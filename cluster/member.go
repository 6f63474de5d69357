// Package cluster is a node's membership of its cluster: it starts or finds etcd, follows the
// metadata into images, and connects the node to the controller.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/storage"
)

var (
	errReplaced      = errors.New("the cluster's metadata was deleted or restored while this node ran: start the node again")
	errNotRegistered = errors.New("no controller registered this broker within initial.broker.registration.timeout.ms: check that a node with the controller role runs and can be reached")
)

// Local is the broker on this node.
type Local interface {
	controller.Local
	// Apply is given the images in order, one at a time, each before Member.Image shows it.
	// brokerEpoch is -1 until the image holds this process's registration.
	Apply(image *metadata.Image, brokerEpoch int64)
}

// Options describes the node that joins. On a controller-only node only Config and Logger are set.
type Options struct {
	Config    *config.Broker
	Logger    *zap.Logger
	Identity  storage.Identity
	Stamp     func(clusterID string) error // called once the cluster is known, before registering
	Endpoints []metadata.Endpoint          // advertised, with ports resolved
	Local     Local
	Load      func() *balancer.Report
}

// Member is a node that has joined its cluster.
type Member struct {
	cfg     *config.Broker
	log     *zap.Logger
	process uint64
	home    *home
	past    atomic.Pointer[past]
	joined  atomic.Bool

	address     string // where other nodes reach the controller listener, if there is one
	listener    *controllerListener
	served      peer.Server
	peers, bulk *peer.Client

	server atomic.Pointer[etcd.Server] // nil unless etcd is embedded in this node
	store  *etcd.Store
	quorum *Quorum
	images *images
	node   *controller.Node

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	fatal   chan error
	failed  atomic.Bool
	closed  func() error
}

// Join returns once the node is registered, unfenced and has caught up with the metadata. It waits,
// and logs why, for as long as etcd or other voters are missing.
func Join(ctx context.Context, o Options) (*Member, error) {
	home, err := openHome(o.Config)
	if err != nil {
		return nil, err
	}
	m := &Member{
		cfg: o.Config, log: o.Logger, process: rand.Uint64(), home: home, fatal: make(chan error, 1),
		peers: peer.NewClient(controllerDialer(o.Config)), bulk: peer.NewClient(controllerDialer(o.Config)),
	}
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	m.closed = sync.OnceValue(m.close)
	if err := m.join(ctx, o); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.joined.Store(true)
	return m, nil
}

func (m *Member) join(ctx context.Context, o Options) (err error) {
	known := past{configuredID: m.cfg.ClusterID, stampedID: o.Identity.ClusterID}
	if known.charter, err = m.home.readCharter(); err != nil {
		return err
	}
	if err := known.check(); err != nil {
		return err
	}
	m.past.Store(&known)
	if err := m.listen(); err != nil {
		return err
	}
	if err := m.openStore(ctx); err != nil {
		return err
	}
	m.images = newImages(m.store, m.log, m.adopter(o))
	m.node = controller.New(m.controllerOptions(o))

	following := make(chan struct{})
	m.run(func(ctx context.Context) error {
		return m.images.follow(ctx, sync.OnceFunc(func() { close(following) }))
	})
	m.run(m.images.serveSyncs)
	if err := m.await(ctx, following); err != nil {
		return err
	}
	m.run(m.node.Run)
	m.run(m.monitor)
	if m.cfg.IsBroker {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, m.cfg.InitialBrokerRegistrationTimeout, errNotRegistered)
		defer cancel()
	}
	return m.await(ctx, m.node.Ready())
}

func (m *Member) listen() (err error) {
	if m.cfg.ControllerListener == nil {
		return nil
	}
	m.served.Handle(kindStanding, "", handleJSON(func(context.Context, struct{}) (standing, error) { return m.standing(), nil }))
	if m.listener, err = listen(m.cfg.ControllerListener.Address(), secretOf(m.cfg), &m.served, &m.server, m.log); err != nil {
		return err
	}
	advertised := *m.cfg.AdvertisedControllerListener
	if bound, ok := m.listener.socket.Addr().(*net.TCPAddr); ok && advertised.Port == 0 {
		advertised.Port = bound.Port
	}
	m.address = advertised.Address()
	return nil
}

func (m *Member) openStore(ctx context.Context) (err error) {
	if len(m.cfg.Etcd.Endpoints) > 0 || !m.cfg.IsController {
		m.quorum, err = dialQuorum(m.cfg, m.peers, m.log)
	} else if err = m.takeSeat(ctx); err == nil {
		m.quorum = &Quorum{store: m.server.Load().Store(), peers: m.peers, local: m.standing}
		if !m.cfg.Alone() {
			m.quorum.store.DetourWhenStuck(controllerDialer(m.cfg))
		}
	}
	if err != nil {
		return err
	}
	m.store = m.quorum.store
	return nil
}

func (m *Member) controllerOptions(o Options) controller.Options {
	options := controller.Options{
		Config: m.cfg, Logger: m.log, Store: m.store, Images: m.images,
		Address: m.address, CanLead: m.cfg.IsController, ClusterID: m.past.Load().clusterID(),
		Features: map[string]int16{"peer": peer.Version},
	}
	if !m.cfg.Alone() {
		clusterID := func() string { return m.Image().ClusterID }
		options.Transport = transport{nodeID: m.cfg.NodeID, clusterID: clusterID, small: m.peers, bulk: m.bulk}
	}
	if o.Local != nil {
		options.Load = o.Load
		options.Broker = &controller.BrokerOptions{
			Endpoints: o.Endpoints, DirIDs: o.Identity.DirIDs, LostUnsynced: o.Identity.LostUnsynced, DirFailed: o.Identity.DirFailed, Local: o.Local,
		}
	}
	return options
}

// adopter returns the check that each image passes before the node acts on it.
func (m *Member) adopter(o Options) func(*metadata.Image) error {
	var adopted *charter
	return func(image *metadata.Image) error {
		found := charterOf(image)
		if adopted != nil && found != *adopted {
			return errReplaced
		}
		if adopted == nil {
			if err := m.past.Load().accept(image); err != nil || found.ClusterID == "" {
				return err
			}
			if err := m.enter(found, o.Stamp); err != nil {
				return err
			}
			adopted = &found
		}
		if o.Local != nil {
			o.Local.Apply(image, m.node.BrokerEpoch(image))
		}
		return nil
	}
}

// enter ties the node's directories to the cluster, and starts to serve its other nodes.
func (m *Member) enter(c charter, stamp func(string) error) error {
	if err := m.remember(c); err != nil {
		return err
	}
	if stamp != nil {
		if err := stamp(c.ClusterID); err != nil {
			return err
		}
	}
	m.served.Handle(kindController, c.ClusterID, serveController(m.node))
	if server := m.server.Load(); server != nil {
		m.served.Handle(kindAdmit, "", handleJSON(m.admit))
		m.served.Handle(kindRemove, c.ClusterID, handleJSON(func(ctx context.Context, id uint64) (struct{}, error) {
			return struct{}{}, server.Remove(ctx, id)
		}))
	}
	return nil
}

func (m *Member) remember(c charter) error {
	known := *m.past.Load()
	if known.charter != nil && *known.charter == c {
		return nil
	}
	if err := m.home.writeCharter(c); err != nil {
		return fmt.Errorf("recording the node's cluster: %w", err)
	}
	known.charter = &c
	m.past.Store(&known)
	return nil
}

// run starts a worker whose error, unless the member is closing, is fatal.
func (m *Member) run(worker func(context.Context) error) {
	m.workers.Go(func() {
		if err := worker(m.ctx); err != nil && m.ctx.Err() == nil {
			m.failed.Store(true)
			select {
			case m.fatal <- err:
			default: // the first cause is the one to report
			}
		}
	})
}

func (m *Member) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case err := <-m.fatal:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Image returns the latest metadata that this node has seen. It never waits for etcd.
func (m *Member) Image() *metadata.Image { return m.images.Image() }

// Sync returns an image that holds every change committed before the call.
func (m *Member) Sync(ctx context.Context) (*metadata.Image, error) { return m.images.Sync(ctx) }

// Controller returns the client through which every change is made.
func (m *Member) Controller() *controller.Client { return m.node.Client() }

// Quorum returns the members of etcd.
func (m *Member) Quorum() *Quorum { return m.quorum }

// Fatal yields the reason if the node can no longer be part of the cluster.
func (m *Member) Fatal() <-chan error { return m.fatal }

// Close leaves the cluster. Local.Apply is not called once it has returned.
func (m *Member) Close() error { return m.closed() }

func (m *Member) close() error {
	m.cancel()
	m.workers.Wait()
	m.peers.Close()
	m.bulk.Close()
	if m.store != nil {
		m.store.Close()
	}
	err := m.stopServer()
	if m.listener != nil {
		err = errors.Join(err, m.listener.close())
	}
	return errors.Join(err, m.home.close())
}
