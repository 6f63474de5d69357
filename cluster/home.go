package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/weirmq/weir/config"
)

const (
	homeName     = "cluster-metadata"
	identityName = "identity.json"
	// kafkaMetadataName is the log in which a Kafka node keeps its metadata.
	kafkaMetadataName = "__cluster_metadata-0"
)

// home is the locked directory, inside metadata.log.dir, that holds a node's identity and its etcd member.
type home struct {
	dir    string
	nodeID int32
	lock   *fileutil.LockedFile
}

// identity records which cluster a node has been part of.
type identity struct {
	NodeID int32 `json:"node"`
	charter
}

func openHome(cfg *config.Broker) (*home, error) {
	if fileutil.Exist(filepath.Join(cfg.MetadataLogDir, kafkaMetadataName)) {
		return nil, fmt.Errorf("%s holds Apache Kafka's metadata: give weir a directory of its own", cfg.MetadataLogDir)
	}
	dir := filepath.Join(cfg.MetadataLogDir, homeName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the metadata directory: %w", err)
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("%s is in use by another weir process: stop it first", cfg.MetadataLogDir)
	}
	if err != nil {
		return nil, fmt.Errorf("locking the metadata directory: %w", err)
	}
	return &home{dir: dir, nodeID: cfg.NodeID, lock: lock}, nil
}

func (h *home) close() error { return h.lock.Close() }

func (h *home) etcdDir() string { return filepath.Join(h.dir, "etcd") }

// readCharter returns the charter of the cluster that the node last belonged to, or nil.
func (h *home) readCharter() (*charter, error) {
	path := filepath.Join(h.dir, identityName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var id identity
	if err := json.Unmarshal(data, &id); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if err := id.checkFormat(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if id.NodeID != h.nodeID {
		return nil, fmt.Errorf("%s belongs to node %d, but node.id is %d: correct node.id or the directory", h.dir, id.NodeID, h.nodeID)
	}
	return &id.charter, nil
}

func (h *home) writeCharter(c charter) error {
	if err := writeJSON(filepath.Join(h.dir, identityName), identity{NodeID: h.nodeID, charter: c}); err != nil {
		return err
	}
	return h.sync()
}

// sync makes the directories that lead to etcd's log durable, which etcd leaves undone.
func (h *home) sync() error {
	return errors.Join(syncDir(filepath.Join(h.etcdDir(), "member")), syncDir(h.etcdDir()), syncDir(h.dir), syncDir(filepath.Dir(h.dir)))
}

// setEtcdAside moves the member's data out of the way, and returns where to. It is never deleted.
func (h *home) setEtcdAside() (string, error) {
	aside := h.etcdDir() + ".replaced-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(h.etcdDir(), aside); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return aside, syncDir(h.dir)
}

// writeJSON replaces a file atomically and durably.
func writeJSON(path string, value any) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".tmp")
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(file).Encode(value), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncDir(filepath.Dir(path))
}

// syncDir makes a directory's entries durable, if it exists.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
