package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one request type and the versions that work. Dispatch and ApiVersions read the same
// table, so the node advertises exactly what it serves.
type api struct {
	key, min, max int16
	// handle may block. A nil reply closes the connection.
	handle func(c *call, req kmsg.Request) kmsg.Response
	// stream replaces handle for the busiest APIs, which decode and reply themselves.
	stream func(c *conn, body []byte) error
}

// serve makes a row from a handler. The byte slices in req die when the handler returns.
func serve[R kmsg.Request](minVersion, maxVersion int16, handler func(c *call, req R) kmsg.Response) api {
	var kind R
	return api{key: kind.Key(), min: minVersion, max: maxVersion,
		handle: func(c *call, req kmsg.Request) kmsg.Response { return handler(c, req.(R)) }}
}

// apiTable is indexed by key.
type apiTable []*api

func (n *Node) newAPITable() apiTable {
	rows := slices.Concat(
		n.coreAPIs(),
		n.txnAPIs(),
		n.groupAPIs(),
		n.quorumAPIs(),
		n.partitionAPIs(),
		n.topicAPIs(),
		n.configAPIs(),
		n.aclAPIs(),
	)
	table := make(apiTable, kmsg.MaxKey+1)
	for i := range rows {
		table[rows[i].key] = &rows[i]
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
		{key: kmsg.Produce.Int16(), min: 3, max: 13, stream: n.produce},
		{key: kmsg.Fetch.Int16(), min: 4, max: 18, stream: n.fetch},
		serve(1, 11, n.listOffsets),
		serve(0, 13, n.metadata),
		serve(0, 6, n.findCoordinator),
		serve(0, 5, n.apiVersions),
		serve(0, 2, n.deleteRecords),
		serve(2, 4, n.offsetForLeaderEpoch),
		serve(0, 2, n.describeCluster),
		serve(0, 2, updateFeatures),
	}
}
