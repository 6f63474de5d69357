package broker

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

const (
	firstFetchByID      = 13
	firstFetchWithHints = 16
)

// fetch serves consumers and followers. v7 adds sessions, v9 leader epochs, v11 racks, v12
// divergence, v13 topic IDs, v15 broker epochs and v16 leader hints.
func (n *Node) fetch(c *conn, body []byte) error {
	req := &c.fetchRequest
	if err := c.decode(req, body); err != nil {
		return err
	}
	defer forget(&req.Topics)
	if err := c.replies.drain(); err != nil {
		return err
	}
	follower := req.ReplicaID >= 0 || req.ReplicaState.ID >= 0
	if follower && n.authorize(&c.call, acl.ClusterAction, acl.Cluster) != nil {
		return c.respond(func() kmsg.Response { return refuseFollower(req) })
	}
	if idle := n.static.ConnectionsMaxIdle; idle > 0 {
		// A client that has gone is noticed only when its wait ends.
		req.MaxWaitMillis = int32(min(int64(req.MaxWaitMillis), idle.Milliseconds()))
	}
	if follower {
		c.usage = nil // Replication has throttles of its own.
	}
	c.usage.capFetch(&req.MaxBytes)
	req.MaxBytes = int32(min(int64(req.MaxBytes), n.budget.maxFetchBytes(), int64(n.config().FetchMaxBytes)))
	fetch := n.replicas.BeginFetch(req, c.principal(), n.unsureOfTopics(c, req), c.now)
	if !follower {
		fetch.Restrict(n.topicsFor(&c.call, acl.Read))
	}
	for !c.pollFetch(fetch, req.MaxBytes, follower) {
		// A refused fetch has nothing to wait on, and is unready only if its wait for memory was ended.
		if c.ctx.Err() != nil || !c.awaitChange(fetch) {
			fetch.Close()
			return hangUp{c.ctx.Err()}
		}
	}
	c.usage.throttleFetch(fetch, c.now)
	if n.acls != nil {
		n.auditFetch(&c.call, &fetch.Response)
	}
	if req.Version >= firstFetchWithHints {
		n.hintFetchLeaders(c, &fetch.Response)
		if req.ReplicaState.ID >= 0 {
			fetch.Response.Brokers = nil // A follower has the addresses.
		}
	}
	c.replies.out.AddFetchResponse(c.header.CorrelationID, &fetch.Response, fetch.Records)
	fetch.Close()
	return c.send()
}

// refuseFollower touches no session, since a follower's position moves the high watermark.
func refuseFollower(req *kmsg.FetchRequest) kmsg.Response {
	resp := &kmsg.FetchResponse{Version: req.Version}
	for _, topic := range req.Topics {
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID,
			Partitions: mapped(topic.Partitions, func(p kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
				refused := kmsg.NewFetchResponseTopicPartition()
				refused.Partition, refused.ErrorCode, refused.HighWatermark = p.Partition, kerr.TopicAuthorizationFailed.Code, -1
				refused.AbortedTransactions, refused.RecordBatches = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}, []byte{}
				return refused
			})})
	}
	return resp
}

func (n *Node) auditFetch(c *call, resp *kmsg.FetchResponse) {
	for i := range resp.Topics {
		if topic := &resp.Topics[i]; topic.Partitions[0].ErrorCode == kerr.TopicAuthorizationFailed.Code {
			name := topic.Topic
			if known := n.cluster.Image().TopicByID(topic.TopicID); known != nil {
				name = known.Name
			}
			n.denied(c, acl.Read, acl.Topic(name))
		}
	}
}

func (n *Node) unsureOfTopics(c *conn, req *kmsg.FetchRequest) bool {
	if req.ReplicaState.ID >= 0 {
		return true // A follower retries any error, so there is no need to ask etcd.
	}
	finder := n.findTopics(c.ctx)
	for i := range req.Topics {
		topic, highest := &req.Topics[i], int32(0)
		for j := range topic.Partitions {
			highest = max(highest, topic.Partitions[j].Partition)
		}
		finder.holding(replication.TopicRef{Name: topic.Topic, ID: topic.TopicID, ByID: req.Version >= firstFetchByID}, highest)
	}
	return finder.unsure
}

// waitingFetch is a request that is polled until it is ready.
type waitingFetch interface {
	Changed() <-chan struct{}
	Deadline() time.Time
}

// awaitChange returns false if the node is stopping.
func (c *conn) awaitChange(fetch waitingFetch) bool {
	if wait := fetch.Deadline().Sub(c.now); c.fetchTimer == nil {
		c.fetchTimer = time.NewTimer(wait)
	} else {
		c.fetchTimer.Reset(wait)
	}
	defer c.fetchTimer.Stop()
	select {
	case <-fetch.Changed():
	case <-c.fetchTimer.C:
	case <-c.ctx.Done():
		return false
	}
	c.now = time.Now()
	return true
}

func (n *Node) hintFetchLeaders(c *conn, resp *kmsg.FetchResponse) {
	hints := leaderHints{node: n, listener: c.listenerName}
	for i := range resp.Topics {
		topic := &resp.Topics[i]
		for j := range topic.Partitions {
			if result := &topic.Partitions[j]; result.ErrorCode != 0 {
				result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch =
					hints.leader(replication.TopicRef{ID: topic.TopicID, ByID: true}, result.Partition, result.ErrorCode)
			}
		}
	}
	for _, b := range hints.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.FetchResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
	}
}
