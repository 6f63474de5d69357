package broker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/security/acl"
)

func (n *Node) shareAPIs() []api {
	return []api{
		serve(1, 1, fromClient(n.groups.ShareHeartbeat), onGroup(acl.Read), checkedBy(acl.Describe, acl.Topic, admitShareSubscription)),
		serve(1, 1, n.shareGroupDescribe, onEach(acl.Describe, acl.Group)),
		stream(kmsg.ShareFetch, 1, 2, n.shareFetch, onGroup(acl.Read), onEach(acl.Read, acl.Topic)),
		stream(kmsg.ShareAcknowledge, 1, 2, n.shareAcknowledge, onGroup(acl.Read), onEach(acl.Read, acl.Topic)),
		serve(0, 1, n.describeShareGroupOffsets, onEach(acl.Describe, acl.Group), onEach(acl.Describe, acl.Topic)),
		serve(0, 0, n.alterShareGroupOffsets, onGroup(acl.Read), onEach(acl.Read, acl.Topic)),
		serve(0, 0, n.deleteShareGroupOffsets, onGroup(acl.Delete), onEach(acl.Read, acl.Topic)),
		betweenNodes(serve(0, 0, awaiting(n.groups.ClaimProgress), onCluster(acl.ClusterAction))),
		betweenNodes(serve(0, 0, awaiting(n.groups.WriteProgress), onCluster(acl.ClusterAction))),
	}
}

func betweenNodes(row api) api {
	row.unlisted = true
	return row
}

// startShares must follow joining the cluster.
func (n *Node) startShares() {
	n.shares = share.New(share.Options{Logger: n.log.Named("share"), Now: time.Now, Image: n.cluster.Image, Replicas: n.replicas, Outside: n.newShareLinks()})
	n.coordinating.start(n.shares.Run)
	n.monitoring.registry.Add("share", func(_ context.Context, s *metrics.Scrape) {
		s.Gauge("weir_share_sessions", "Open sessions of the members of share groups.", float64(n.shares.Sessions()))
		s.Counter("weir_dead_letter_failures_total", "Failed attempts to write to a dead-letter topic.", float64(n.shares.FailedBurials()))
	})
}

func admitShareSubscription(n *Node, c *call, req *kmsg.ShareGroupHeartbeatRequest) error {
	return n.authorizeTopics(c, acl.Describe, req.SubscribedTopicNames)
}
