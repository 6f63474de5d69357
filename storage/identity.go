package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// formatVersion covers every file in a log directory.
const formatVersion = 1

// The files at the top of a log directory.
const (
	identityName   = "weir.json"
	journalName    = "weir.journal"
	checkpointName = "weir.checkpoint"
	lockName       = ".lock"
	kafkaMetaName  = "meta.properties"
)

// IdentityFile returns the file that every log directory has.
func IdentityFile(dir string) string { return filepath.Join(dir, identityName) }

// Identity says whose data a store holds, and how its last run ended.
type Identity struct {
	ClusterID string          // empty until Stamp
	DirIDs    []protocol.UUID // of the directories whose identity could be read
	// CleanShutdown means that every directory was closed in order. LostUnsynced means that one was
	// not, after acknowledging writes without a sync.
	CleanShutdown, LostUnsynced bool
	DirFailed                   bool // a directory was offline from the start
}

type dirIdentity struct {
	Format      int           `json:"format"`
	ClusterID   string        `json:"cluster_id"`
	NodeID      int32         `json:"node_id"`
	DirectoryID protocol.UUID `json:"directory_id"`
}

// refusalError is a directory that works, but is not ours to use. It stops start-up.
type refusalError struct{ error }

func (e refusalError) Unwrap() error { return e.error }

func (d *dir) refuse(format string, args ...any) error {
	return refusalError{fmt.Errorf("log directory %s %w", d.path, fmt.Errorf(format, args...))}
}

// inspect reads the directory's identity and changes nothing. A directory not yet formatted has format 0.
func (d *dir) inspect() error {
	d.identity = dirIdentity{}
	names, err := d.fs.List(d.path)
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	if !slices.Contains(names, identityName) {
		if slices.Contains(names, kafkaMetaName) {
			return d.refuse("belongs to Apache Kafka: set log.dirs to an empty directory")
		}
		if slices.ContainsFunc(names, func(name string) bool { return name == journalName || holdsSegments(d.fs, d.path, name) }) {
			return d.refuse("holds data but no %s: restore that file, or set log.dirs to an empty directory", identityName)
		}
		return nil
	}
	data, err := vfs.ReadFile(d.fs, d.file(identityName))
	if err != nil {
		return err
	}
	var id dirIdentity
	err = json.Unmarshal(data, &id)
	switch {
	case id.Format > formatVersion:
		return d.refuse("has format %d, and this release reads format %d: run a newer weir", id.Format, formatVersion)
	case err != nil || id.Format < 1:
		return errors.Join(fmt.Errorf("%s is damaged", d.file(identityName)), err)
	case id.NodeID != d.store.config.Load().NodeID:
		return d.refuse("belongs to node %d, and node.id is %d: correct node.id or log.dirs", id.NodeID, d.store.config.Load().NodeID)
	}
	d.identity = id
	return nil
}

// checkCluster refuses directories that do not belong together, and returns their cluster's ID.
func (s *Store) checkCluster(expected string) (found string, err error) {
	for i, d := range s.dirs {
		for _, other := range s.dirs[:i] {
			if d.path == other.path || d.identity.Format > 0 && d.identity.DirectoryID == other.identity.DirectoryID {
				return "", d.refuse("is the same as %s, or a copy of it: take one out of log.dirs", other.path)
			}
		}
		if id := d.identity.ClusterID; id != "" {
			if expected != "" && id != expected {
				return "", d.refuse("belongs to cluster %s, not %s: correct the cluster's settings or log.dirs", id, expected)
			}
			found, expected = id, id
		}
	}
	return found, nil
}

// claim locks the directory, and formats it if it is new.
func (d *dir) claim(random io.Reader) (err error) {
	if d.identity.Format == 0 {
		if err := vfs.MkdirAll(d.fs, d.path); err != nil {
			return err
		}
	}
	if d.lock, err = d.fs.Lock(d.file(lockName)); errors.Is(err, vfs.ErrLocked) {
		return d.refuse("is %w: stop that process, or set log.dirs to another directory", err)
	} else if err != nil {
		return err
	}
	total, _, err := d.fs.Space(d.path)
	if err != nil {
		return err
	}
	d.journalBytes = d.store.limits.journalBytes(total)
	// Another process may have formatted it before the lock was ours.
	if err := d.inspect(); err != nil || d.identity.Format > 0 {
		return err
	}
	if err := errors.Join(d.checkpoints.replace(&checkpointContents{mark: mark{journalBytes: d.journalBytes, clean: true}}), d.checkpoints.close()); err != nil {
		return err
	}
	id := dirIdentity{Format: formatVersion, NodeID: d.store.config.Load().NodeID}
	if _, err := io.ReadFull(random, id.DirectoryID[:]); err != nil {
		return err
	}
	d.identity = id
	return d.saveIdentity(id)
}

func (d *dir) saveIdentity(id dirIdentity) error {
	data, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(d.fs, d.file(identityName), func(f vfs.File) error { return vfs.Write(f, append(data, '\n'), 0) })
}

// Identity returns what Open found, with the cluster ID of any Stamp since.
func (s *Store) Identity() Identity {
	s.stamping.Lock()
	defer s.stamping.Unlock()
	return s.identity
}

// Stamp durably gives the directories to a cluster. It refuses if they belong to another.
func (s *Store) Stamp(clusterID string) error {
	s.stamping.Lock()
	defer s.stamping.Unlock()
	if _, err := s.checkCluster(clusterID); err != nil {
		return err
	}
	for _, d := range s.dirs {
		if id := d.identity; id.ClusterID == "" && d.err() == nil {
			id.ClusterID = clusterID
			if err := d.check(d.saveIdentity(id)); err != nil {
				return err
			}
			d.identity.ClusterID = clusterID
		}
	}
	s.identity.ClusterID = clusterID
	return nil
}
