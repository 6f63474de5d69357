package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// client is a client ID of its own, so that tests can share a cluster.
type client struct {
	*h.Cluster
	t  *testing.T
	id string
}

func newClient(t *testing.T, c *h.Cluster) client { return client{c, t, h.Name(t)} }

func (c client) connect() *h.Conn {
	conn := h.Connect(c.t, c.Addrs()[0])
	conn.ClientID = c.id
	return conn
}

// setQuota returns once the first node shows the quota, or with 0 its absence.
func (c client) setQuota(entityType, name, key string, value float64) {
	conn := h.Connect(c.t, c.Addrs()[0])
	h.RequireCode(c.t, nil, h.Do(c.t, conn, 1, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: &name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value == 0}},
	}}}).Entries[0].ErrorCode)
	describe := &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: entityType, Match: &name}}}
	h.Until(c.t, "the quota", func() bool { return (len(h.Do(c.t, conn, 1, describe).Entries) > 0) == (value > 0) })
	c.CreateTopic(c.t, 1) // Kafka applies changes in order, but shows each a little before.
}

func (c client) limit(key string, value float64) { c.setQuota("client-id", c.id, key, value) }

func TestAProducerOverItsQuotaIsAnsweredAndThenNotRead(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Shared(t, 1))
	topic, conn := c.CreateTopic(t, 1), c.connect()
	c.limit("producer_byte_rate", 10_000)
	require.Zero(t, h.Do(t, conn, 9, produce(topic, 100)).ThrottleMillis)

	sent := time.Now()
	over, next := h.Begin(t, conn, 9, produce(topic, 115_000)), h.Begin(t, conn, 9, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	reply := over()
	h.RequireCode(t, nil, reply.Topics[0].Partitions[0].ErrorCode)
	require.InDelta(t, 1000, reply.ThrottleMillis, 1000, "115 kB at 10 kB/s, less ten or eleven seconds' worth")
	require.Positive(t, reply.ThrottleMillis)
	next()
	require.GreaterOrEqual(t, time.Since(sent).Milliseconds()+1, int64(reply.ThrottleMillis), "the next request was read early")

	require.Positive(t, h.Do(t, c.connect(), 9, produce(topic, 500_000)).ThrottleMillis)
	require.Positive(t, h.Do(t, c.connect(), 9, produce(topic, 1)).ThrottleMillis, "a new connection escapes the debt")
	require.Zero(t, h.Do(t, newClient(t, c.Cluster).connect(), 9, produce(topic, 500_000)).ThrottleMillis, "another client is throttled")
	c.limit("producer_byte_rate", 0)
	require.Zero(t, h.Do(t, c.connect(), 9, produce(topic, 500_000)).ThrottleMillis)
}

func TestAConsumerOverItsQuotaGetsEmptyFetchesAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Shared(t, 1))
	topic, conn := c.CreateTopic(t, 1), c.connect()
	for range 3 {
		h.Do(t, conn, 9, produce(topic, 600_000))
	}
	c.limit("consumer_byte_rate", 100_000)
	req := fetch(topic, 0)
	req.SessionEpoch, req.MaxBytes = 0, 1 // one batch
	first := h.Do(t, conn, 12, req)
	require.NotEmpty(t, first.Topics[0].Partitions[0].RecordBatches)
	require.Zero(t, first.ThrottleMillis)

	// The session's reader keeps asking until it is refused, which on a slow machine is not at once.
	h.Until(t, "an empty fetch", func() bool {
		req.SessionID, req.SessionEpoch = first.SessionID, req.SessionEpoch+1
		reply := h.Do(t, conn, 12, req)
		require.Equal(t, reply.ThrottleMillis > 0, len(reply.Topics) == 0)
		require.Equal(t, first.SessionID, reply.SessionID)
		return reply.ThrottleMillis > 0
	})
	req.Topics = nil
	h.Until(t, "the withheld records", func() bool {
		req.SessionEpoch++
		reply := h.Do(t, conn, 12, req)
		return len(reply.Topics) > 0 && len(reply.Topics[0].Partitions[0].RecordBatches) > 600_000
	})
	h.Until(t, "a first fetch that is withheld", func() bool {
		req = fetch(topic, 0)
		req.SessionEpoch, req.MaxBytes = 0, 1
		reply := h.Do(t, c.connect(), 12, req)
		require.Equal(t, reply.ThrottleMillis > 0, reply.SessionID == 0)
		return reply.ThrottleMillis > 0
	})
}

type throttleCount struct{ seen chan struct{} }

func (c throttleCount) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) {
	select {
	case c.seen <- struct{}{}:
	default:
	}
}

func TestAClientUnderTightQuotasMovesEveryRecordWhileReplicasAreNotHeldBack(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Start(t, h.Options{Nodes: 3, Props: h.Props{"quota.window.num": "2"}}))
	topic, count := c.CreateTopic(t, 1, "min.insync.replicas=3"), 60
	// Every other client ID, the nodes' own included, gets almost nothing.
	tool(t, c.Cluster, "kafka-configs", "--alter --entity-type clients --entity-default --add-config consumer_byte_rate=1")
	tool(t, c.Cluster, "kafka-configs", "--alter --entity-type clients --entity-name "+c.id+" --add-config producer_byte_rate=200000,consumer_byte_rate=200000")
	described := tool(t, c.Cluster, "kafka-configs", "--describe --entity-type clients")
	require.Regexp(t, `default client-id are consumer_byte_rate=1\.0`, described)
	require.Regexp(t, `client-id '`+c.id+`' are [^Q]*producer_byte_rate=200000\.0`, described)

	produced, fetched := throttleCount{make(chan struct{}, 1)}, throttleCount{make(chan struct{}, 1)}
	producer := c.Client(t, kgo.ClientID(c.id), kgo.WithHooks(produced), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(50_000))
	var records []*kgo.Record
	for i := range count {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: make([]byte, 10_000)})
	}
	require.NoError(t, producer.ProduceSync(h.Context(t), records...).FirstErr())
	consumer := c.Client(t, kgo.ClientID(c.id), kgo.WithHooks(fetched), kgo.ConsumeTopics(topic))
	for next, ctx := 0, h.Context(t); next < count; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			require.Equal(t, fmt.Sprint(next), string(record.Key))
			next++
		}
	}
	// With the default window, all of this would fit in one burst.
	require.Positive(t, len(produced.seen)+len(fetched.seen), "the client was never throttled")
}

func TestTheWindowSetsTheBurst(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Start(t, h.Options{Props: h.Props{"quota.window.num": "3", "quota.window.size.seconds": "100"}}))
	topic := c.CreateTopic(t, 1)
	c.limit("producer_byte_rate", 1000)
	require.InDelta(t, 50_000, h.Do(t, c.connect(), 9, produce(topic, 250_000)).ThrottleMillis, 10_000, "200 kB are free")
}

func TestRequestTimeIsLimitedAndWaitingIsFree(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Shared(t, 1))
	topic, conn := c.CreateTopic(t, 1), c.connect()
	c.limit("request_percentage", 2)
	waiting := fetch(topic, 0)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 1000
	h.Do(t, conn, 12, waiting)
	ask := func() int32 { return h.Do(t, conn, 9, &kmsg.MetadataRequest{}).ThrottleMillis }
	if h.Target() == h.Weir { // A cold JVM on a busy machine does use that much.
		require.Zero(t, ask(), "a second's wait was charged against 200 ms")
	}

	c.limit("request_percentage", 0.0001)
	h.Until(t, "a throttle", func() bool {
		throttle := ask()
		require.LessOrEqual(t, throttle, int32(1000))
		return throttle > 0
	})
}

func TestMutationsOverTheQuotaAreRefusedOrDelayed(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Start(t, h.Options{Props: h.Props{"controller.quota.window.num": "3", "controller.quota.window.size.seconds": "100"}}))
	c.limit("controller_mutation_rate", 0.01) // three partitions at once
	create := func(version int16, partitions int32, names ...string) (codes []string, throttle int32) {
		req := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1})
		}
		reply := h.Do(t, c.connect(), version, req)
		for _, topic := range reply.Topics {
			codes = append(codes, h.CodeName(kerr.TypedErrorForCode(topic.ErrorCode)))
		}
		return codes, reply.ThrottleMillis
	}
	codes, throttle := create(7, 50, "bad name")
	require.Equal(t, []any{[]string{"INVALID_TOPIC_EXCEPTION"}, int32(0)}, []any{codes, throttle})
	codes, throttle = create(7, 2, "a", "b", "c")
	require.ElementsMatch(t, []string{"NONE", "NONE", "THROTTLING_QUOTA_EXCEEDED"}, codes)
	require.InDelta(t, 70_000, throttle, 30_000, "one partition too many takes 100 seconds")

	codes, throttle = create(5, 1, "old")
	require.Equal(t, []string{"NONE"}, codes, "an old client is served, and made to wait")
	require.Greater(t, throttle, int32(100_000))
	grown := h.Do(t, c.connect(), 3, &kmsg.CreatePartitionsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "old", Count: 2}}})
	h.RequireCode(t, kerr.ThrottlingQuotaExceeded, grown.Topics[0].ErrorCode)
	deleted := h.Do(t, c.connect(), 5, &kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, TopicNames: []string{"old"}})
	h.RequireCode(t, kerr.ThrottlingQuotaExceeded, deleted.Topics[0].ErrorCode)
}

func TestAnAddressThatConnectsTooFastIsTurnedAway(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Start(t, h.Options{}))
	c.setQuota("ip", "127.0.0.2", "connection_creation_rate", 1)
	served := func(host byte) bool {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}}
		socket, err := dialer.DialContext(context.Background(), "tcp", c.Addrs()[0])
		require.NoError(t, err)
		_, err = (&h.Conn{Conn: socket, Timeout: h.Patience}).RoundTrip(&kmsg.ApiVersionsRequest{})
		require.NoError(t, socket.Close())
		return err == nil
	}
	require.True(t, served(2))
	h.Until(t, "a refusal", func() bool { return !served(2) })
	for range 30 {
		require.True(t, served(3), "another address is refused")
	}
	h.Until(t, "the address to be served again", func() bool { return served(2) })
}

func TestAListenerHasAConnectionRateOfItsOwn(t *testing.T) {
	t.Parallel()
	slow := h.ReserveAddr(t)
	c := h.Start(t, h.Options{NoStart: true, Props: h.Props{
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SLOW:PLAINTEXT", "listener.name.slow.max.connection.creation.rate": "1",
	}})
	c.Node(1).Props["listeners"] += ",SLOW://" + slow
	c.Node(1).Props["advertised.listeners"] += ",SLOW://" + slow
	require.NoError(t, c.Start())
	// A connection that waits its turn is not answered within half a second, but is in the end.
	waits := func() bool {
		conn := h.Connect(t, slow)
		conn.Timeout = 500 * time.Millisecond
		_, err := conn.RoundTrip(&kmsg.ApiVersionsRequest{})
		if conn.Timeout = h.Patience; os.IsTimeout(err) {
			_, err := conn.ReadFrame()
			require.NoError(t, err)
		}
		return os.IsTimeout(err)
	}
	serves := func(addr string) { // At one a second, this would outlast the test's patience.
		h.Do(t, h.Connect(t, addr), 0, &kmsg.ApiVersionsRequest{})
		for i, ctx := 0, h.Context(t); i < 2*int(h.Patience.Seconds()); i++ {
			_, err := h.Ask(addr, &kmsg.ApiVersionsRequest{})
			require.NoError(t, errors.Join(err, ctx.Err()))
		}
	}
	h.Until(t, "a connection to wait", waits)
	serves(c.Node(1).Addr)
	raised := h.Do(t, h.Connect(t, c.Node(1).Addr), 1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "listener.name.slow.max.connection.creation.rate", Value: new("10000")}},
	}}})
	h.RequireCode(t, nil, raised.Resources[0].ErrorCode)
	serves(slow)
}

func TestQuotaToolManagesUsersAndAddresses(t *testing.T) {
	t.Parallel()
	c := newClient(t, h.Start(t, h.Options{}))
	topic := c.CreateTopic(t, 1)
	tool(t, c.Cluster, "kafka-configs", "--alter --entity-type users --entity-name ANONYMOUS --entity-type clients --entity-default --add-config producer_byte_rate=100")
	tool(t, c.Cluster, "kafka-configs", "--alter --entity-type ips --entity-default --add-config connection_creation_rate=1000")
	require.NoError(t, c.Node(1).Restart())
	c.Leader(t, topic, 0)
	require.Positive(t, h.Do(t, c.connect(), 9, produce(topic, 5000)).ThrottleMillis, "the quota is not in force after a restart")
	require.Contains(t, tool(t, c.Cluster, "kafka-configs", "--describe --entity-type ips"), "default ip are connection_creation_rate=1000.0")
	tool(t, c.Cluster, "kafka-configs", "--alter --entity-type users --entity-name ANONYMOUS --entity-type clients --entity-default --delete-config producer_byte_rate")
	h.Until(t, "the quota to go", func() bool { return h.Do(t, c.connect(), 9, produce(topic, 5000)).ThrottleMillis == 0 })
}
