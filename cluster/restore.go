package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
)

// Restore makes an image, however old, the metadata of a stopped cluster.
//
// With embedded etcd the configured node becomes the only member of a new etcd cluster, which the
// other voters join when they start, and its former data is set aside. An external etcd's prefix
// must be empty unless replace is set.
func Restore(ctx context.Context, cfg *config.Broker, log *zap.Logger, image *metadata.Image, replace bool) error {
	if cfg.ClusterID != "" && cfg.ClusterID != image.ClusterID {
		return fmt.Errorf("the backup is of cluster %q, but the configured cluster ID is %q", image.ClusterID, cfg.ClusterID)
	}
	if err := checkStopped(ctx, cfg, image); err != nil {
		return err
	}
	restored := controller.Restore(image, time.Now())
	if len(cfg.Etcd.Endpoints) > 0 {
		return restoreExternal(ctx, cfg, log, restored, replace)
	}
	if !cfg.IsController {
		return errors.New("a broker-only node holds no metadata: restore on a voter")
	}
	h, err := openHome(cfg)
	if err != nil {
		return err
	}
	return errors.Join(h.restore(ctx, cfg, log, restored), h.close())
}

// checkStopped fails if a controller of the cluster answers.
func checkStopped(ctx context.Context, cfg *config.Broker, image *metadata.Image) error {
	peers := peer.NewClient(controllerDialer(cfg))
	defer peers.Close()
	return errors.Join(inParallel(cfg.VoterAddresses(), func(address string) error {
		if s, err := askAt(ctx, peers, address); err == nil && s.HasEtcd && s.ClusterID == image.ClusterID {
			return fmt.Errorf("node %d is running at %s: stop every node first", s.NodeID, address)
		}
		return nil
	})...)
}

func (h *home) restore(ctx context.Context, cfg *config.Broker, log *zap.Logger, restored *metadata.Image) error {
	known, err := h.readCharter()
	if err != nil {
		return err
	}
	if err := (past{charter: known}).accept(restored); err != nil {
		return fmt.Errorf("the backup does not fit this node: %w", err)
	}
	options := serverOptions(cfg, filepath.Join(h.dir, "etcd.restoring"), log)
	if err := os.RemoveAll(options.Dir); err != nil {
		return err
	}
	if err := withMember(ctx, options, func(store *etcd.Store) error { return write(ctx, store, restored) }); err != nil {
		return err
	}
	// A node stopped between these steps refuses to start, and the restore can be run again.
	if err := h.writeCharter(charterOf(restored)); err != nil {
		return err
	}
	aside, err := h.setEtcdAside()
	if err != nil {
		return err
	}
	if aside != "" {
		log.Info("set the former metadata aside", zap.String("dir", aside))
	}
	return errors.Join(os.Rename(options.Dir, h.etcdDir()), h.sync())
}

func restoreExternal(ctx context.Context, cfg *config.Broker, log *zap.Logger, restored *metadata.Image, replace bool) error {
	store, err := etcd.DialExternal(cfg.Etcd, log)
	if err != nil {
		return err
	}
	defer store.Close()
	keys, revision, err := store.Get(ctx, "")
	if err != nil {
		return err
	}
	if len(keys) > 0 {
		if !replace {
			return fmt.Errorf("etcd holds %d keys under %s: add --replace to delete them", len(keys), cfg.Etcd.Prefix)
		}
		if old, err := metadata.Empty().Apply(keys, revision); err == nil && old.ClusterID != "" && old.ClusterID != restored.ClusterID {
			return fmt.Errorf("%s holds cluster %q, but the backup is of cluster %q: check etcd.prefix", cfg.Etcd.Prefix, old.ClusterID, restored.ClusterID)
		}
		if err := store.Clear(ctx); err != nil {
			return err
		}
	}
	return write(ctx, store, restored)
}

// write fills an empty store, unless a node founds a cluster there first.
func write(ctx context.Context, store metadata.Store, image *metadata.Image) error {
	_, err := image.Diff(metadata.Empty()).Commit(ctx, store, metadata.Guard{Key: metadata.ClusterKey}, 0)
	if errors.Is(err, metadata.ErrConflict) {
		return errors.New("a node wrote to etcd during the restore: stop every node, and restore again")
	}
	return err
}
