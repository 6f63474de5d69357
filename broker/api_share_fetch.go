package broker

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

// shareFetch acknowledges records and acquires more. v2 adds the record limit mode and renewals.
func (n *Node) shareFetch(c *conn, body []byte) error {
	req := new(kmsg.ShareFetchRequest)
	if admitted, err := c.admitShare(req, body); !admitted {
		return err
	}
	if idle := n.static.ConnectionsMaxIdle; idle > 0 {
		req.MaxWaitMillis = int32(min(int64(req.MaxWaitMillis), idle.Milliseconds()))
	}
	req.MaxBytes = int32(min(int64(req.MaxBytes), n.budget.maxFetchBytes()))
	c.usage.capFetch(&req.MaxBytes)
	finder := n.findTopics(c.ctx)
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			finder.holding(replication.TopicRef{ID: req.Topics[i].TopicID, ByID: true}, req.Topics[i].Partitions[j].Partition)
		}
	}
	r := n.shares.BeginFetch(req, c.shareCaller(finder.unsure), c.now)
	if err := c.completeShare(r, req.MaxBytes); err != nil {
		return err
	}
	r.Response.ThrottleMillis = c.usage.throttleMillis()
	c.replies.out.AddShareFetchResponse(c.header.CorrelationID, &r.Response, r.Records)
	return c.send()
}

// shareAcknowledge: v2 adds renewals.
func (n *Node) shareAcknowledge(c *conn, body []byte) error {
	req := new(kmsg.ShareAcknowledgeRequest)
	if admitted, err := c.admitShare(req, body); !admitted {
		return err
	}
	r := n.shares.BeginAcknowledge(req, c.shareCaller(false), c.now)
	if err := c.completeShare(r, 0); err != nil {
		return err
	}
	return c.respond(func() kmsg.Response { return r.Acknowledged() })
}

// admitShare decodes a request, and answers it if its sender may not read the group.
func (c *conn) admitShare(req kmsg.Request, body []byte) (admitted bool, err error) {
	if err := c.decode(req, body); err != nil {
		return false, err
	}
	if denial := c.node.admit(&c.call, c.node.apis.find(req.Key()).needs, req); denial != nil {
		return false, c.respond(func() kmsg.Response { return refusal(req, denial) })
	}
	err = c.replies.drain()
	return err == nil, err
}

func (c *conn) shareCaller(unsure bool) share.Caller {
	return share.Caller{Connection: &c.shares, Unsure: unsure, MayRead: func(topic string) bool {
		return c.node.authorize(&c.call, acl.Read, acl.Topic(topic)) == nil
	}}
}

func (c *conn) completeShare(r *share.Request, maxBytes int32) error {
	for began := c.now; ; {
		if r.Hunting() && !c.mayHunt(maxBytes, began) {
			break
		}
		if r.Poll(c.now) {
			c.node.hintShareLeaders(c, &r.Response)
			return nil
		}
		c.reply.Set(c.node.budget.replies, int64(r.Bytes())) // The coordinator may take long.
		if !c.awaitChange(r) {
			break
		}
	}
	r.Abandon()
	c.reply.Release()
	return hangUp{cmp.Or(c.ctx.Err(), error(kerr.NetworkException))}
}

// mayHunt waits for room for the reply, and reports whether anyone is left to receive it. Each fetch that dead
// consumers have left waiting would otherwise use up one of the next record's deliveries.
func (c *conn) mayHunt(maxBytes int32, began time.Time) bool {
	return c.awaitReplyRoom(maxBytes) && (c.now.Equal(began) || !c.peerHasClosed())
}

// closeShares releases what the connection's members hold. A node that stops leaves that to the next leader, for
// whom it is not a failed delivery.
func (c *conn) closeShares() {
	if c.node.serving.ctx.Err() == nil {
		c.shares.Close(time.Now())
	}
}

func (n *Node) hintShareLeaders(c *conn, resp *kmsg.ShareFetchResponse) {
	hints := leaderHints{node: n, listener: c.listenerName}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			for _, code := range [...]int16{p.ErrorCode, p.AcknowledgeErrorCode} {
				if id, epoch := hints.leader(replication.TopicRef{ID: topic.TopicID, ByID: true}, p.Partition, code); id >= 0 {
					p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = id, epoch
				} else if code == kerr.NotLeaderForPartition.Code {
					p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = -1, -1
				}
			}
		}
	}
	for _, b := range hints.brokers {
		resp.NodeEndpoints = append(resp.NodeEndpoints, kmsg.ShareFetchResponseNodeEndpoint{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
	}
}
