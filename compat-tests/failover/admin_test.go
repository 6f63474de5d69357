package failover_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const timeoutMillis = 60_000

func sharedConn(t *testing.T) (*h.Cluster, *h.Conn) {
	c := h.Shared(t, 1)
	return c, h.Connect(t, c.Addrs()[0])
}

func TestCreatePartitionsAtEveryVersion(t *testing.T) {
	c, conn := sharedConn(t)
	topic := c.CreateTopic(t, 1)
	for version := range int16(4) {
		count := int32(version) + 2
		grow := func(want *kerr.Error, validateOnly bool, topics ...kmsg.CreatePartitionsRequestTopic) {
			t.Helper()
			reply := h.Do(t, conn, version, &kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMillis, ValidateOnly: validateOnly, Topics: topics})
			require.Len(t, reply.Topics, 1)
			h.RequireCode(t, want, reply.Topics[0].ErrorCode)
		}
		valid := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
		grow(kerr.UnknownTopicOrPartition, false, kmsg.CreatePartitionsRequestTopic{Topic: h.Name(t), Count: 2})
		grow(kerr.InvalidRequest, false, valid, valid)
		for _, assignment := range [][]kmsg.CreatePartitionsRequestTopicAssignment{{}, {{Replicas: []int32{99}}}} {
			grow(kerr.InvalidReplicaAssignment, false, kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count, Assignment: assignment})
		}
		grow(nil, true, valid)
		grow(nil, false, valid)
		grow(kerr.InvalidPartitions, false, valid)
		c.Leader(t, topic, count-1)
	}
}

func TestElectLeadersAtEveryVersion(t *testing.T) {
	c, conn := sharedConn(t)
	topic := c.CreateTopic(t, 1)
	for version := range int16(3) {
		reply := h.Do(t, conn, version, &kmsg.ElectLeadersRequest{
			TimeoutMillis: timeoutMillis, ElectionType: int8(version / 2), Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{0, 1}}},
		})
		h.RequireCode(t, kerr.ElectionNotNeeded, reply.Topics[0].Partitions[0].ErrorCode)
		h.RequireCode(t, kerr.UnknownTopicOrPartition, reply.Topics[0].Partitions[1].ErrorCode)
	}
}

func TestBadReassignmentsAreRefused(t *testing.T) {
	c, conn := sharedConn(t)
	topic := c.CreateTopic(t, 3)
	for version := range int16(2) {
		reply := h.Do(t, conn, version, &kmsg.AlterPartitionAssignmentsRequest{
			TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true,
			Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
				{Partition: 0}, {Partition: 1, Replicas: []int32{}}, {Partition: 2, Replicas: []int32{99}}, {Partition: 3, Replicas: []int32{1}},
			}}},
		})
		for i, want := range []*kerr.Error{kerr.NoReassignmentInProgress, kerr.InvalidReplicaAssignment, kerr.InvalidReplicaAssignment, kerr.UnknownTopicOrPartition} {
			h.RequireCode(t, want, reply.Topics[0].Partitions[i].ErrorCode)
		}
	}
	listed := h.Do(t, conn, 0, &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: topic, Partitions: []int32{0, 9}}, {Topic: h.Name(t), Partitions: []int32{0}}},
	})
	h.RequireCode(t, nil, listed.ErrorCode)
	require.Empty(t, listed.Topics)
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	c, conn := sharedConn(t)
	names := []string{c.CreateTopic(t, 3), c.CreateTopic(t, 3)}
	slices.Sort(names)
	request := &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: names[1]}, {Topic: names[0]}}}
	for limit, want := range map[int32]string{2: "a0 a1 | a2 b0 | b1 b2 | ", 3: "a0 a1 a2 | b0 b1 b2 | ", 100: "a0 a1 a2 b0 b1 b2 | "} {
		got := ""
		for request.ResponsePartitionLimit, request.Cursor = limit, nil; ; {
			reply := h.Do(t, conn, 0, request)
			for _, topic := range reply.Topics {
				h.RequireCode(t, nil, topic.ErrorCode)
				for _, p := range topic.Partitions {
					require.Equal(t, p.Replicas[0], p.LeaderID)
					got += fmt.Sprintf("%c%d ", 'a'+slices.Index(names, *topic.Topic), p.Partition)
				}
			}
			if got += "| "; reply.NextCursor == nil {
				break
			}
			request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: reply.NextCursor.Topic, Partition: reply.NextCursor.Partition}
		}
		require.Equal(t, want, got)
	}
	request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: "unasked"}
	h.RequireCode(t, kerr.InvalidRequest, h.Do(t, conn, 0, request).Topics[0].ErrorCode)
	for name, want := range map[string]*kerr.Error{h.Name(t): kerr.UnknownTopicOrPartition, "a/b": kerr.InvalidTopicException} {
		reply := h.Do(t, conn, 0, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 9, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}}})
		h.RequireCode(t, want, reply.Topics[0].ErrorCode)
	}
}

// replicaDirs returns where partition 0 is, and where it is moving. Either may be empty.
func replicaDirs(t *testing.T, n *h.Node, topic string) (current, future string) {
	t.Helper()
	reply, err := h.Ask(n.Addr, &kmsg.DescribeLogDirsRequest{Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: []int32{0}}}})
	require.NoError(t, err)
	for _, dir := range reply.(*kmsg.DescribeLogDirsResponse).Dirs {
		for _, described := range dir.Topics {
			if described.Partitions[0].IsFuture {
				future = dir.Dir
			} else {
				current = dir.Dir
			}
		}
	}
	return current, future
}

func dirOf(t *testing.T, n *h.Node, topic string) string {
	t.Helper()
	current, _ := replicaDirs(t, n, topic)
	return current
}

func otherDir(n *h.Node, dir string) string { return n.LogDirs[1-slices.Index(n.LogDirs, dir)] }

func TestReplicaMovesBetweenDirectories(t *testing.T) {
	c := h.Start(t, h.Options{LogDirs: 2})
	n, topic := c.Node(1), c.CreateTopic(t, 1)
	conn := h.Connect(t, n.Addr)
	fill(t, c, topic)
	records := readReplica(t, n, topic, 0, 32)
	for version := int16(1); version <= 5; version++ {
		dirs := h.Do(t, conn, version, &kmsg.DescribeLogDirsRequest{}).Dirs
		require.Len(t, dirs, 2)
		require.EqualValues(t, len(records), slices.Concat(dirs[0].Topics, dirs[1].Topics)[0].Partitions[0].Size)
		require.Equal(t, version >= 4, dirs[0].TotalBytes > 0)
	}
	move := func(version int16, partition int32, dir string, want *kerr.Error) {
		t.Helper()
		reply := h.Do(t, conn, version, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
			Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{partition}}},
		}}})
		h.RequireCode(t, want, reply.Topics[0].Partitions[0].ErrorCode)
	}
	await := func(wantCurrent, wantFuture string) {
		t.Helper()
		h.Until(t, "the replica to be in "+wantCurrent+" and bound for "+wantFuture, func() bool {
			current, future := replicaDirs(t, n, topic)
			return current == wantCurrent && future == wantFuture
		})
	}
	throttle := func(rate string) {
		results, err := liveAdmin(t, c).AlterBrokerConfigs(h.Context(t), []kadm.AlterConfig{{Name: "replica.alter.log.dirs.io.max.bytes.per.second", Value: &rate}}, n.ID)
		require.NoError(t, err)
		require.NoError(t, results[0].Err)
	}
	from := dirOf(t, n, topic)
	to := otherDir(n, from)
	move(1, 0, t.TempDir(), kerr.LogDirNotFound)
	move(1, 9, to, kerr.UnknownTopicOrPartition)

	throttle("1")
	move(1, 0, to, nil)
	await(from, to)
	move(2, 0, from, nil)
	await(from, "")
	move(2, 0, to, nil)
	throttle("1000000000")
	await(to, "")

	require.NoError(t, n.Kill())
	require.NoError(t, n.Start())
	require.Equal(t, records, readReplica(t, n, topic, 0, 32))
	await(to, "")
}

func TestUnregisteredBrokerGetsNoReplicas(t *testing.T) {
	c := withBrokers(t, 1, nil)
	conn := h.Connect(t, c.Node(1).Addr)
	require.NoError(t, c.Node(2).Stop())
	create := func() error {
		_, err := liveAdmin(t, c).CreateTopic(h.Context(t), 1, 2, nil, h.Name(t))
		return err
	}
	require.NoError(t, create())
	h.RequireCode(t, nil, h.Do(t, conn, 0, &kmsg.UnregisterBrokerRequest{BrokerID: 2}).ErrorCode)
	h.RequireCode(t, kerr.BrokerIDNotRegistered, h.Do(t, conn, 0, &kmsg.UnregisterBrokerRequest{BrokerID: 2}).ErrorCode)
	require.ErrorIs(t, create(), kerr.InvalidReplicationFactor)
}
