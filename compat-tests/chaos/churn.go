//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	churnPause  = 500 * time.Millisecond
	steadyTopic = "steady"
	// keptTombstones is how many deleted topics etcd remembers.
	keptTombstones = 10_000
)

// churn makes things under names that never come again. It ends half of them properly, and leaves
// the others for the cluster to expire.
type churn struct {
	*fleet
	topics, groups, connections atomic.Int64
}

// warmUp brings etcd to its full number of tombstones.
func (c *churn) warmUp(ctx context.Context) (err error) {
	c.admin.Close()
	if c.admin, err = c.patientClient(); err != nil {
		return err
	}
	const atOnce = 250
	for first := 0; first < keptTombstones; first += atOnce {
		names := make([]string, atOnce)
		for i := range names {
			names[i] = fmt.Sprint("warm-up-", first+i)
		}
		if err := errors.Join(c.create(ctx, 1, 1, names...), c.delete(ctx, names...)); err != nil {
			return err
		}
	}
	return c.create(ctx, 3, replicationFactor, steadyTopic)
}

// patientClient has the usual timeouts, since the soak tolerates no error.
func (c *churn) patientClient(options ...kgo.Opt) (*kgo.Client, error) {
	return c.client(append(options, kgo.DialTimeout(h.Patience), kgo.RequestTimeoutOverhead(h.Patience), kgo.ProduceRequestTimeout(h.Patience))...)
}

func (c *churn) create(ctx context.Context, partitions int32, replicas int16, names ...string) error {
	results, err := c.adminClient().CreateTopics(ctx, partitions, replicas, nil, names...)
	return errors.Join(err, results.Error())
}

func (c *churn) delete(ctx context.Context, names ...string) error {
	results, err := c.adminClient().DeleteTopics(ctx, names...)
	return errors.Join(err, results.Error())
}

// useTopic creates a topic, writes to it and to the steady one in a transaction, and deletes it.
func (c *churn) useTopic(ctx context.Context, number int) error {
	ctx, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	name := fmt.Sprint("topic-", number)
	producer, err := c.patientClient(kgo.TransactionalID(name))
	if err != nil {
		return err
	}
	defer producer.Close()
	defer context.AfterFunc(ctx, producer.Close)()
	records := []*kgo.Record{{Topic: steadyTopic, Partition: int32(number % 3), Value: []byte(name)}}
	for i := range int32(3) {
		records = append(records, &kgo.Record{Topic: name, Partition: i, Value: make([]byte, 20_000)})
	}
	c.topics.Add(1)
	return inOrder(func() error { return c.create(ctx, 3, replicationFactor, name) }, producer.BeginTransaction,
		func() error { return producer.ProduceSync(ctx, records...).FirstErr() },
		func() error { return producer.EndTransaction(ctx, kgo.TryCommit) },
		func() error { return c.delete(ctx, name) })
}

// useGroup joins a new group, on each protocol in turn, and commits what it reads.
func (c *churn) useGroup(ctx context.Context, number int) error {
	ctx, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	name := fmt.Sprint("group-", number)
	options := []kgo.Opt{kgo.ConsumerGroup(name), kgo.ConsumeTopics(steadyTopic), kgo.DisableAutoCommit(), kgo.FetchMaxPartitionBytes(1000)}
	if number%2 == 0 {
		options = append(options, kgo.ServerSideBalancer())
	}
	member, err := c.patientClient(options...)
	if err != nil {
		return err
	}
	err = errors.Join(member.PollFetches(ctx).Err(), member.CommitUncommittedOffsets(ctx))
	member.Close()
	if c.groups.Add(1); err != nil || number%4 < 2 {
		return err
	}
	_, err = c.adminClient().DeleteGroup(ctx, name)
	return err
}

// useConnections opens connections that end cleanly, inside a request, and by a reset.
func (c *churn) useConnections(_ context.Context, number int) error {
	request := &kmsg.MetadataRequest{Version: 12}
	for _, use := range []func(*h.Conn) error{
		func(conn *h.Conn) error {
			_, err := conn.RoundTrip(request)
			return err
		},
		func(conn *h.Conn) error {
			frame, _ := conn.Frame(request)
			_, err := conn.Write(frame[:len(frame)-1])
			return err
		},
		func(conn *h.Conn) error {
			_, err := conn.Send(request)
			return errors.Join(err, conn.Conn.(*net.TCPConn).SetLinger(0))
		},
	} {
		for _, n := range c.nodes {
			conn, err := h.Dial(n.Addr)
			if err != nil {
				return err
			}
			conn.ClientID = fmt.Sprint("client-", number)
			if err := errors.Join(use(conn), conn.Close()); err != nil {
				return err
			}
			c.connections.Add(1)
		}
	}
	return nil
}
