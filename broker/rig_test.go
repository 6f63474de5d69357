package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/internal/porttest"
	"github.com/weirmq/weir/protocol"
)

// patience bounds every wait. It is reached only when a test fails.
const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := bounded(t); !holds(); time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// testNode is a real node on loopback. Whatever it logs as an error fails the test.
type testNode struct {
	*Node
	t      *testing.T
	cfg    *config.Broker
	logger *zap.Logger
	stop   func()
}

func newNode(t *testing.T, settings map[string]string) *testNode {
	all := map[string]string{
		"log.dirs": t.TempDir(), "listeners": "PLAINTEXT://127.0.0.1:0", "group.initial.rebalance.delay.ms": "0",
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
	}
	maps.Copy(all, settings)
	fail := zap.Hooks(func(zapcore.Entry) error { t.Fail(); return nil })
	logger := zaptest.NewLogger(t, zaptest.Level(zap.ErrorLevel), zaptest.WrapOptions(fail))
	return &testNode{t: t, cfg: must(config.FromMap(all)), logger: logger}
}

func (n *testNode) start() (err error) {
	if n.Node, err = Start(bounded(n.t), n.cfg, n.logger); err != nil {
		return err
	}
	node := n.Node
	n.stop = sync.OnceFunc(func() {
		select {
		case cause := <-node.Fatal():
			n.t.Errorf("the node died: %v", cause)
		default:
		}
		check(n.t, node.stop())
	})
	n.t.Cleanup(n.stop)
	return nil
}

// drain hands over the node's leaderships and stops it.
func (n *testNode) drain() {
	check(n.t, n.cluster.Drain(bounded(n.t)))
	n.stop()
}

func startNode(t *testing.T, settings map[string]string) *testNode {
	n := newNode(t, settings)
	check(t, n.start())
	return n
}

func freeAddresses(t *testing.T, count int) (addresses []string) {
	for range count {
		addresses = append(addresses, porttest.FreeAddress(t, 2000, 3000))
	}
	return addresses
}

func startThreeNodes(t *testing.T) []*testNode {
	addresses := freeAddresses(t, 6)
	voters := fmt.Sprintf("1@%s,2@%s,3@%s", addresses[0], addresses[1], addresses[2])
	nodes, errs := make([]*testNode, 3), make([]error, 3)
	var starting sync.WaitGroup
	for i := range nodes {
		nodes[i] = newNode(t, map[string]string{
			"node.id": strconv.Itoa(i + 1), "controller.quorum.voters": voters,
			"listeners": "PLAINTEXT://" + addresses[3+i] + ",CONTROLLER://" + addresses[i],
		})
		starting.Go(func() { errs[i] = nodes[i].start() })
	}
	starting.Wait()
	check(t, errors.Join(errs...))
	return nodes
}

func (n *testNode) address() string { return n.listeners[0].Addr().String() }

func (n *testNode) client(options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(n.address()), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.RecordPartitioner(kgo.ManualPartitioner()))...))
	n.t.Cleanup(client.Close)
	return client
}

func (n *testNode) createTopic(name string, partitions int32, settings map[string]string) {
	n.t.Helper()
	topic := controller.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: -1, Configs: settings}
	check(n.t, must(n.cluster.Controller().CreateTopics(bounded(n.t), []controller.NewTopic{topic}, false))[0].Err)
}

// expectValues reads each partition from its start.
func (n *testNode) expectValues(topic string, want map[int32][]string) {
	n.t.Helper()
	client, ctx := n.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond)), bounded(n.t)
	got := map[int32][]string{}
	for index, values := range want {
		for len(got[index]) < len(values) {
			fetches := client.PollFetches(ctx)
			check(n.t, fetches.Err())
			for record := range fetches.RecordsAll() {
				got[record.Partition] = append(got[record.Partition], string(record.Value))
			}
		}
		if !slices.Equal(got[index], values) {
			n.t.Fatalf("partition %d holds %.200s, want %.200s", index, strings.Join(got[index], " "), strings.Join(values, " "))
		}
	}
}

// wire is a connection that sends whatever it is given.
type wire struct {
	net.Conn
	t *testing.T
}

func (n *testNode) connect() wire {
	socket := must(new(net.Dialer).DialContext(n.t.Context(), "tcp", n.address()))
	n.t.Cleanup(func() { _ = socket.Close() })
	check(n.t, socket.SetDeadline(time.Now().Add(patience)))
	return wire{socket, n.t}
}

func frameOf(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }

// exchange sends a frame and discards its reply.
func (w wire) exchange(frame []byte) error {
	if _, err := w.Write(frame); err != nil {
		return err
	}
	var length int32
	if err := binary.Read(w, binary.BigEndian, &length); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, w, int64(length))
	return err
}

func (w wire) expectClosedBy(frame []byte) {
	w.t.Helper()
	if err := w.exchange(frame); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
		w.t.Fatalf("got %v, want a closed connection", err)
	}
}

func (w wire) ask(req kmsg.Request) kmsg.Response {
	w.t.Helper()
	resp, err := protocol.NewConn(w.Conn, "test").RoundTrip(w.t.Context(), req)
	check(w.t, err)
	return resp
}

func batchOf(header protocol.BatchHeader, timestampMs int64, values ...[]byte) protocol.Batch {
	var builder protocol.BatchBuilder
	builder.Reset(header)
	for _, value := range values {
		builder.Add(timestampMs, nil, value)
	}
	return builder.Finish()
}

// produceRequest writes every batch to partition 0.
func produceRequest(topic string, batches ...protocol.Batch) *kmsg.ProduceRequest {
	asked := kmsg.ProduceRequestTopic{Topic: topic}
	for _, batch := range batches {
		asked.Partitions = append(asked.Partitions, kmsg.ProduceRequestTopicPartition{Records: batch})
	}
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{asked}}
}
