package cluster

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/cluster/metadata"
)

const (
	missingRemedy = "weir will not start an empty cluster over it; check metadata.log.dir and the etcd settings, or run `weir cluster restore`"
	foreignRemedy = "check the cluster ID, voters and etcd settings; a node can change cluster only with empty directories"

	charterFormat = 1
)

// charter identifies one cluster's metadata more closely than its ID, which users may set and reuse.
type charter struct {
	Format     int    `json:"format"`
	ClusterID  string `json:"cluster"`
	Founding   int64  `json:"founding"`   // when it was founded
	Generation int64  `json:"generation"` // rises each time it is restored
}

func charterOf(image *metadata.Image) charter {
	return charter{Format: charterFormat, ClusterID: image.ClusterID, Founding: image.FoundedMs, Generation: image.EpochBase}
}

func (c charter) checkFormat() error {
	if c.Format != charterFormat {
		return fmt.Errorf("it has format %d, and this weir reads format %d", c.Format, charterFormat)
	}
	return nil
}

// past is what a node knows of its cluster before it reads the metadata.
type past struct {
	configuredID string   // cluster.id
	stampedID    string   // from the log directories
	charter      *charter // from the metadata directory
}

func (p past) hasRun() bool { return p.stampedID != "" || p.charter != nil }

// clusterID returns the ID of the cluster that the node belongs to or is meant for, or "".
func (p past) clusterID() string {
	switch {
	case p.charter != nil:
		return p.charter.ClusterID
	case p.stampedID != "":
		return p.stampedID
	}
	return p.configuredID
}

// check fails if the node's own directories and settings name different clusters.
func (p past) check() error {
	id := p.clusterID()
	if p.stampedID != "" && p.stampedID != id {
		return fmt.Errorf("log.dirs holds data of cluster %q, but metadata.log.dir of cluster %q", p.stampedID, id)
	}
	if p.configuredID != "" && p.configuredID != id {
		return fmt.Errorf("the configured cluster ID is %q, but the node holds data of cluster %q: correct the setting, or use empty directories", p.configuredID, id)
	}
	return nil
}

// accept fails unless the image is the metadata of this node's cluster, or both are new.
func (p past) accept(image *metadata.Image) error {
	found := charterOf(image)
	switch {
	case found.ClusterID == "" && p.hasRun():
		return fmt.Errorf("this node holds data of cluster %q, but etcd has no metadata: %s", p.clusterID(), missingRemedy)
	case found.ClusterID == "" && image.TopicCount() > 0:
		return errors.New("etcd holds part of a backup: run `weir cluster restore` again")
	case found.ClusterID == "":
		return nil
	case p.clusterID() != "" && p.clusterID() != found.ClusterID:
		return fmt.Errorf("this node belongs to cluster %q, but the metadata is of cluster %q: %s", p.clusterID(), found.ClusterID, foreignRemedy)
	case p.charter == nil:
		return nil
	case p.charter.Founding != found.Founding:
		return fmt.Errorf("this node holds data of cluster %q, but the metadata is of another cluster founded under that ID: %s", found.ClusterID, missingRemedy)
	case p.charter.Generation > found.Generation:
		return errors.New("etcd holds metadata from before the last restore: start the node that was restored first, and check the etcd settings")
	}
	return nil
}
