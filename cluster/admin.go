package cluster

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
)

// Admin is an operator's connection to a running cluster's etcd. It is no node of the cluster.
type Admin struct{ *Quorum }

// Connect reaches the cluster that a node with this configuration would join.
func Connect(cfg *config.Broker, log *zap.Logger) (*Admin, error) {
	if cfg.Alone() {
		return nil, errors.New("no cluster is named: give a node's properties file, or --bootstrap-controller")
	}
	quorum, err := dialQuorum(cfg, peer.NewClient(controllerDialer(cfg)), log)
	return &Admin{quorum}, err
}

func dialQuorum(cfg *config.Broker, peers *peer.Client, log *zap.Logger) (_ *Quorum, err error) {
	q := &Quorum{peers: peers, external: len(cfg.Etcd.Endpoints) > 0, addresses: cfg.VoterAddresses()}
	if q.external {
		q.store, err = etcd.DialExternal(cfg.Etcd, log)
	} else {
		q.store = etcd.DialVoters(q.addresses, controllerDialer(cfg), log)
	}
	return q, err
}

// Close ends the connections.
func (a *Admin) Close() {
	a.store.Close()
	a.peers.Close()
}

// Image reads the current metadata. It needs a quorum.
func (a *Admin) Image(ctx context.Context) (*metadata.Image, error) {
	image, err := metadata.Load(ctx, a.store)
	if err == nil && image.ClusterID == "" {
		return nil, errNoMetadata
	}
	return image, err
}

var errNoMetadata = errors.New("etcd holds no cluster's metadata")

// Reclaim frees the space that etcd's history takes, and lifts the refusal of writes that a full
// quota causes. A lone node must be stopped; a cluster must be running.
func Reclaim(ctx context.Context, cfg *config.Broker, log *zap.Logger) error {
	if cfg.Alone() {
		return withStoppedNode(cfg, func(h *home) error {
			return withMember(ctx, serverOptions(cfg, h.etcdDir(), log), func(store *etcd.Store) error { return store.Reclaim(ctx, nil) })
		})
	}
	admin, err := Connect(cfg, log)
	if err != nil {
		return err
	}
	defer admin.Close()
	endpoints := cfg.Etcd.Endpoints
	if !admin.external {
		state, err := admin.Describe(ctx)
		if err != nil {
			return err
		}
		for _, v := range state.Voters {
			endpoints = append(endpoints, v.Address)
		}
	}
	return admin.store.Reclaim(ctx, endpoints)
}

// withStoppedNode runs use on the locked directory of a node that has an etcd member.
func withStoppedNode(cfg *config.Broker, use func(*home) error) error {
	h, err := openHome(cfg)
	if err != nil {
		return err
	}
	if !etcd.HasData(h.etcdDir()) {
		return errors.Join(fmt.Errorf("%s holds no etcd member: check log.dirs and metadata.log.dir", h.dir), h.close())
	}
	return errors.Join(use(h), h.close())
}

// withMember runs use on a member that is its cluster's only voter.
func withMember(ctx context.Context, options etcd.ServerOptions, use func(*etcd.Store) error) error {
	server, err := etcd.Start(options)
	if err != nil {
		return err
	}
	select {
	case <-server.Ready():
		store := server.Store()
		err = use(store)
		store.Close()
	case <-ctx.Done():
		err = fmt.Errorf("the etcd member in %s has no quorum by itself: %w", options.Dir, ctx.Err())
	}
	return errors.Join(err, server.Close())
}
