package authentication

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	ownWay       = "weir's nodes have their own way to trust each other"
	firstSecret  = "first-secret-of-at-least-32-characters"
	secondSecret = "second-secret-of-at-least-32-characters"
)

func health(n *h.Node, secret string) error {
	cmd := h.WeirCommand("cluster", "health", "--bootstrap-controller", n.ControllerAddr, "--timeout", "3s")
	cmd.Env = append(cmd.Env, "KAFKA_CLUSTER_SECRET="+secret)
	_, err := h.Output(cmd)
	return err
}

func TestControllerListenerAnswersOnlyTheSecret(t *testing.T) {
	h.WeirOnly(t, ownWay)
	s := shared(t)
	n := s.Node(1)
	require.NotContains(t, s.Logs(), "did not prove", "forming the cluster raised a false alarm")
	for protocol, greeting := range map[string]string{
		"raft": "GET /members HTTP/1.1\r\nHost: x\r\n\r\n", "etcd's API": "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	} {
		conn := h.Connect(t, n.ControllerAddr)
		_, err := io.WriteString(conn, greeting)
		require.NoError(t, err)
		_, err = conn.ReadFrame()
		require.Error(t, err, protocol)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded, protocol)
		require.NotContains(t, err.Error(), "claims", protocol)
	}
	// A certificate that the listeners trust, even the nodes' own, is not the secret.
	config := s.Authority.Trusting(s.Authority.Issue(pkix.Name{CommonName: "node"}))
	config.ServerName, config.InsecureSkipVerify = "node.weir.invalid", true
	for _, addr := range []string{n.ControllerAddr, n.Addr, s.Addrs(h.BareListener)[0]} {
		conn := h.ConnectTLS(t, addr, config)
		_, err := conn.ReadFrame()
		require.ErrorContains(t, err, "remote error: tls", addr)
		require.EqualValues(t, tls.VersionTLS13, conn.Conn.(interface{ ConnectionState() tls.ConnectionState }).ConnectionState().Version)
	}
	require.Error(t, health(n, ""))
	require.Error(t, health(n, firstSecret))
	h.Eventually(t, "health with the secret", func() error { return health(n, n.Props["cluster.secret"]) })
	h.Run(t, h.WeirCommand("cluster", "health", "--local", n.PropertiesFile()))
	require.NotContains(t, n.Log(), n.Props["cluster.secret"])
}

// withSASL adds a listener called CLIENTS to each node, and returns its addresses.
func withSASL(t *testing.T, c *h.Cluster) (addrs []string) {
	for _, n := range c.Nodes {
		addr := h.ReserveAddr(t)
		addrs = append(addrs, addr)
		n.Props["listeners"] += ",CLIENTS://" + addr
		maps.Copy(n.Props, h.Props{
			"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CLIENTS:SASL_PLAINTEXT",
			"sasl.scram.initial.user":        "root", "sasl.scram.initial.password": "first",
		})
	}
	return addrs
}

var root = scram.Auth{User: "root", Pass: "first"}.AsSha256Mechanism()

func TestAuthenticatingClusterWithOpenPortsDoesNotStart(t *testing.T) {
	h.WeirOnly(t, ownWay)
	c := h.Start(t, h.Options{NoStart: true})
	withSASL(t, c)
	n := c.Node(1)
	n.Props["security.inter.broker.protocol"], n.Props["inter.broker.listener.name"] = "SASL_PLAINTEXT", "CLIENTS"
	require.Contains(t, refusalOf(t, n), "cluster.secret=<the secret>")
}

func TestClientsWithoutAnAuthorizerAreStillNoNodes(t *testing.T) {
	h.WeirOnly(t, ownWay)
	c := h.Start(t, h.Options{Nodes: 2, NoStart: true, Props: h.Props{"cluster.secret": firstSecret}})
	addrs := withSASL(t, c)
	c.Node(2).Props["inter.broker.listener.allow.anonymous"] = "true"
	for _, n := range c.Nodes {
		require.NoError(t, n.Spawn())
	}
	require.NoError(t, c.Node(2).WaitReady())
	client := c.Client(t, kgo.SeedBrokers(addrs...), kgo.SASL(root), kgo.DefaultProduceTopic("t"))
	h.Eventually(t, "both brokers", func() error {
		_, err := kadm.NewClient(client).CreateTopic(h.Context(t), 1, 2, map[string]*string{"min.insync.replicas": new("2")}, "t")
		return err
	})
	require.NoError(t, client.ProduceSync(h.Context(t), kgo.StringRecord("replicated")).FirstErr())
	requireClosed(t, h.Connect(t, c.Node(1).Addr))

	member := h.Connect(t, addrs[0])
	require.Zero(t, logIn(t, member, root).ErrorCode)
	for _, conn := range []*h.Conn{member, h.Connect(t, c.Node(2).Addr)} {
		for _, replica := range []int32{1, 2} {
			fetch := kmsg.NewPtrFetchRequest()
			fetch.ReplicaID = replica
			fetch.Topics = []kmsg.FetchRequestTopic{{Topic: "t", Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, LastFetchedEpoch: -1, PartitionMaxBytes: 1000}}}}
			h.RequireCode(t, kerr.TopicAuthorizationFailed, h.Do(t, conn, 12, fetch).Topics[0].Partitions[0].ErrorCode)
		}
		for _, commit := range []bool{true, false} {
			reply := h.Do(t, conn, 1, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				Committed: commit, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
			}}})
			h.RequireCode(t, kerr.ClusterAuthorizationFailed, reply.Markers[0].Topics[0].Partitions[0].ErrorCode)
		}
	}
}

// After each restart a write must reach all three replicas, so every pair of stages is shown to work together.
func TestRunningClusterIsSecuredAndItsSecretReplaced(t *testing.T) {
	h.WeirOnly(t, ownWay)
	c := h.Start(t, h.Options{Nodes: 3})
	topic := c.CreateTopic(t, 3, "min.insync.replicas=3")
	client := c.Client(t, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
	written := 0
	write := func(stage string) {
		for partition := range int32(3) {
			require.NoError(t, client.ProduceSync(h.Context(t), &kgo.Record{Partition: partition, Value: fmt.Append(nil, written)}).FirstErr(), stage)
		}
		written++
	}
	stages := []string{"none,A", "A,none", "A"}
	if h.Full() {
		stages = append(stages, "A,B", "B,A", "B")
	}
	secret := strings.NewReplacer("A", firstSecret, "B", secondSecret).Replace
	for _, stage := range stages {
		for _, n := range c.Nodes {
			n.Props["cluster.secret"] = secret(stage)
			require.NoError(t, n.Restart(), stage)
			write(stage)
		}
	}
	require.Error(t, health(c.Node(1), ""))

	// Stopping every node at once allows any change, and a node that lost its disk joins under the secret.
	require.NoError(t, c.Kill())
	require.NoError(t, c.Node(3).Wipe())
	for _, n := range c.Nodes {
		n.Props["cluster.secret"] = secret("AB")
	}
	require.NoError(t, c.Start())
	write("after the join")
	ends, err := c.Admin(t).ListEndOffsets(h.Context(t), topic)
	require.NoError(t, err)
	ends.Each(func(end kadm.ListedOffset) { require.EqualValues(t, written, end.Offset) })
}
