// Package access tests ACLs, the audit log and quotas as users meet them. The differential suite
// compares each API's rights with Kafka's.
package access

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// openByDefault lets the anonymous user, and so the harness, do whatever no ACL covers.
func openByDefault(more h.Props) h.Props {
	props := h.Props{"authorizer.class.name": h.StandardAuthorizer, "allow.everyone.if.no.acl.found": "true"}
	maps.Copy(props, more)
	return props
}

func produce(topic string, bytes int) *kmsg.ProduceRequest {
	batch := h.NewBatch(1e12, kmsg.Record{Value: make([]byte, bytes)}).Bytes()
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
	}}}
}

func fetch(topic string, offset int64) *kmsg.FetchRequest {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	p.FetchOffset, p.PartitionMaxBytes = offset, 1<<20
	req.SessionEpoch, req.Topics = -1, []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

// tool runs one of Kafka's tools, and returns its output with each run of blanks squeezed to one.
func tool(t *testing.T, c *h.Cluster, name, line string) string {
	t.Helper()
	output := h.Run(t, h.Tool(name, append([]string{"--bootstrap-server", c.Bootstrap()}, strings.Fields(line)...)...))
	require.NotContains(t, output, "Exception")
	return strings.Join(strings.Fields(output), " ")
}
