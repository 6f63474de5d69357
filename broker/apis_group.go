package broker

import (
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

func (n *Node) groupAPIs() []api {
	return []api{
		serve(0, 9, fromClient(n.groups.Join), onGroup(acl.Read)),
		serve(0, 5, awaiting(n.groups.Sync), onGroup(acl.Read)),
		serve(0, 4, awaiting(n.groups.Heartbeat), onGroup(acl.Read)),
		serve(0, 5, awaiting(n.groups.Leave), onGroup(acl.Read)),
		serve(0, 1, n.consumerGroupHeartbeat, onGroup(acl.Read), checkedBy(acl.Describe, acl.Topic, admitSubscription)),
		serve(0, 5, n.listGroups, listsOnly(acl.Describe, acl.Group)),
		serve(0, 6, n.describeGroups, onEach(acl.Describe, acl.Group)),
		serve(0, 1, n.consumerGroupDescribe, onEach(acl.Describe, acl.Group)),
		serve(0, 3, n.deleteGroups, onEach(acl.Delete, acl.Group)),
		stream(kmsg.OffsetCommit, 2, 10, n.offsetCommit, onGroup(acl.Read), onEach(acl.Read, acl.Topic)),
		serve(1, 10, n.offsetFetch, onEach(acl.Describe, acl.Group), onEach(acl.Describe, acl.Topic)),
		serve(0, 0, n.offsetDelete, onGroup(acl.Delete), onEach(acl.Read, acl.Topic)),
		serve(0, 6, n.txnOffsetCommit, onTransactionalID(acl.Write), onGroup(acl.Read), onEach(acl.Read, acl.Topic)),
	}
}

// openGroups creates the group coordinator and returns local, extended to keep it informed.
func (n *Node) openGroups(local cluster.Local) cluster.Local {
	n.groups = group.New(group.Options{
		Logger: n.log.Named("group"), Now: time.Now, Config: n.config, AfterReplies: n.ready.flushUnlessHeld,
		NewID: func() (id protocol.UUID) {
			rand.Read(id[:])
			return id
		},
	})
	n.replicas.Observe(protocol.OffsetsTopic, n.groups.Runtime().Observer())
	n.coordinating.start(n.groups.Runtime().Run)
	return groupsFirst{local, n.groups}
}

// groupsFirst shows the group coordinator each image before the leaderships in it take effect.
type groupsFirst struct {
	cluster.Local
	groups *group.Coordinator
}

func (g groupsFirst) Apply(image *metadata.Image, brokerEpoch int64) {
	g.groups.SetImage(image)
	g.Local.Apply(image, brokerEpoch)
}

// await waits for the answer to a call that does not block. It returns false if the node stops first.
func await[T any](c *call, start func(done func(T))) (answer T, ok bool) {
	answers := make(chan T, 1)
	start(func(answer T) { answers <- answer })
	select {
	case answer = <-answers:
		return answer, true
	case <-c.ctx.Done():
		return answer, false
	}
}

// awaiting makes a handler of a coordinator's method.
func awaiting[Q kmsg.Request, R kmsg.Response](method func(Q, func(R))) func(*call, Q) kmsg.Response {
	return func(c *call, req Q) kmsg.Response {
		if resp, ok := await(c, func(done func(R)) { method(req, done) }); ok {
			return resp
		}
		return nil
	}
}

// fromClient is awaiting for the methods that record who joined.
func fromClient[Q kmsg.Request, R kmsg.Response](method func(group.Client, Q, func(R))) func(*call, Q) kmsg.Response {
	return func(c *call, req Q) kmsg.Response {
		client := group.Client{ID: c.clientID(), Host: c.clientHost()}
		return awaiting(func(req Q, done func(R)) { method(client, req, done) })(c, req)
	}
}
