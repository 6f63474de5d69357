package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security/acl"
)

// api is one request type and the versions that work. Dispatch and ApiVersions read the same
// table, so the node advertises exactly what it serves.
type api struct {
	key, min, max int16
	// unlisted rows are for other nodes, and do not mean what they do in Kafka.
	unlisted bool
	// needs is what the caller must be allowed. It is never empty.
	needs []requirement
	// handle may block. A nil reply closes the connection.
	handle func(c *call, req kmsg.Request) kmsg.Response
	// stream replaces handle for the busiest APIs, which decode and reply themselves.
	stream func(c *conn, body []byte) error
}

// serve makes a row from a handler and what it requires of callers. The byte slices in req die when
// the handler returns.
func serve[R kmsg.Request](minVersion, maxVersion int16, handler func(c *call, req R) kmsg.Response, need requirement, more ...requirement) api {
	var kind R
	return api{key: kind.Key(), min: minVersion, max: maxVersion, needs: append([]requirement{need}, more...),
		handle: func(c *call, req kmsg.Request) kmsg.Response { return handler(c, req.(R)) }}
}

// stream makes a row from a handler that decodes its request, and so makes every check itself.
func stream(key kmsg.Key, minVersion, maxVersion int16, handler func(c *conn, body []byte) error, need requirement, more ...requirement) api {
	return api{key: key.Int16(), min: minVersion, max: maxVersion, needs: append([]requirement{need}, more...), stream: handler}
}

// apiTable is indexed by key.
type apiTable []*api

func (n *Node) newAPITable() apiTable {
	rows := slices.Concat(
		n.coreAPIs(),
		n.txnAPIs(),
		n.groupAPIs(),
		n.shareAPIs(),
		n.quorumAPIs(),
		n.partitionAPIs(),
		n.topicAPIs(),
		n.configAPIs(),
		n.aclAPIs(),
		n.authenticationAPIs(),
		n.quotaAPIs(),
	)
	table := make(apiTable, kmsg.MaxKey+1)
	for i := range rows {
		table[rows[i].key] = n.guarded(rows[i])
	}
	return table
}

func (t apiTable) find(key int16) *api {
	if key < 0 || int(key) >= len(t) {
		return nil
	}
	return t[key]
}

func (n *Node) coreAPIs() []api {
	return []api{
		stream(kmsg.Produce, 3, 13, n.produce, onEach(acl.Write, acl.Topic)),
		stream(kmsg.Fetch, 4, 18, n.fetch, onEach(acl.Read, acl.Topic)),
		serve(1, 11, n.listOffsets, onEach(acl.Describe, acl.Topic)),
		serve(0, 13, n.metadata, onEach(acl.Describe, acl.Topic)),
		serve(0, 6, n.findCoordinator, onEach(acl.Describe, acl.Group), onEach(acl.Describe, acl.TransactionalID)),
		serve(0, 5, n.apiVersions, anyClient),
		serve(0, 2, n.deleteRecords, onEach(acl.Delete, acl.Topic)),
		serve(2, 4, n.offsetForLeaderEpoch, onEach(acl.Describe, acl.Topic)),
		serve(0, 2, n.describeCluster, anyClient),
		serve(0, 2, updateFeatures, onCluster(acl.Alter)),
	}
}
