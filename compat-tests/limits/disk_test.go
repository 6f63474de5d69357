//go:build linux

package limits

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// smallDisk is a node whose data and metadata are on an ext4 filesystem of 128 MiB. That is mounted in
// a namespace of its own, so it goes with the test however the test ends.
type smallDisk struct {
	*h.Cluster
	t     *testing.T
	node  *h.Node
	root  string // the filesystem, as the test sees it
	topic string
	acked []string
}

// newSmallDisk gives the cluster's other nodes ordinary directories.
func newSmallDisk(t *testing.T, nodes int) *smallDisk {
	h.WeirOnly(t, "Kafka writes until the disk is full, and then stops")
	dir := t.TempDir()
	image, mountPoint := filepath.Join(dir, "image"), filepath.Join(dir, "disk")
	require.NoError(t, os.Mkdir(mountPoint, 0o700))
	h.Run(t, exec.Command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", image, "128M"))
	holder := h.Background(t, exec.Command("unshare", "--mount", "sh", "-c", `mount -o loop "$0" "$1" && echo mounted && exec sleep 1d`, image, mountPoint))
	h.Until(t, "the filesystem to be mounted", func() bool { return len(holder.Lines()) > 0 || !holder.Running() })
	require.True(t, holder.Running(), "this suite needs the right to mount a loop device")

	place := func(n *h.Node) {
		if n.ID == 1 {
			n.LogDirs = []string{filepath.Join(mountPoint, "data")}
		}
	}
	c := h.Start(t, h.Options{Nodes: nodes, NoStart: true, Place: place,
		Props: h.Props{"replica.lag.time.max.ms": "3600000", "log.retention.check.interval.ms": "100", "log.cleaner.backoff.ms": "100", "offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2"}})
	d := &smallDisk{Cluster: c, t: t, node: c.Node(1), root: fmt.Sprintf("/proc/%d/root%s", holder.PID(), mountPoint)}
	d.node.Command = []string{"nsenter", "--mount", "--target", fmt.Sprint(holder.PID()), h.WeirCommand().Path}
	require.NoError(t, c.Start())
	d.topic = c.CreateTopic(t, 1)
	return d
}

// write sends one batch, and notes its value if it is acknowledged in the node's main topic.
func (d *smallDisk) write(conn *h.Conn, topic string, size int) error {
	value := fmt.Sprint(len(d.acked), strings.Repeat("x", size))
	reply, err := conn.RoundTrip(produceRequest(topic, 1, h.Values(value).Bytes()))
	if err != nil {
		return err
	}
	result := reply.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	if result.ErrorCode != 0 {
		return fmt.Errorf("%w: %s", kerr.ErrorForCode(result.ErrorCode), *result.ErrorMessage)
	}
	if topic == d.topic {
		d.acked = append(d.acked, value)
	}
	return nil
}

// fill writes to two topics in turn, in ever smaller batches, until even the smallest is refused.
func (d *smallDisk) fill(other string) {
	conn := h.Connect(d.t, d.node.Addr)
	for _, size := range []int{500_000, 20_000, 1000} {
		var err error
		for i := 0; err == nil; i++ {
			require.Less(d.t, i, 10_000, "the disk never fills")
			err = d.write(conn, []string{d.topic, other}[i%2], size)
		}
		require.ErrorIs(d.t, err, kerr.KafkaStorageError)
		require.ErrorContains(d.t, err, "almost full")
	}
}

// squeeze has another program take some of what weir leaves free, so that no produce can slip in.
func (d *smallDisk) squeeze(bytes int) (path string, err error) {
	f, err := os.CreateTemp(d.root, "other")
	require.NoError(d.t, err)
	for piece := make([]byte, 4096); err == nil && bytes > 0; bytes -= len(piece) {
		_, err = f.Write(piece)
	}
	return f.Name(), errors.Join(err, f.Sync(), f.Close())
}

func (d *smallDisk) expectAcknowledged() {
	d.t.Helper()
	got := consume(d.t, d.Cluster, d.topic, len(d.acked))
	for i, want := range d.acked {
		require.True(d.t, got[i] == want, "record %d is not the one that was acknowledged", i)
	}
}

func (d *smallDisk) expectWritesToResume() {
	d.t.Helper()
	conn := h.Connect(d.t, d.node.Addr)
	h.Eventually(d.t, "writes to resume", func() error { return d.write(conn, d.topic, 900_000) })
}

func TestAFillingDiskRefusesProducersAndNothingElse(t *testing.T) {
	d := newSmallDisk(t, 1)
	admin := d.Admin(t)
	expiring, doomed, paid := d.CreateTopic(t, 1, "segment.bytes=1048576"), d.CreateTopic(t, 1), d.CreateTopic(t, 1)
	compacted := d.CreateTopic(t, 1, "segment.bytes=1048576", "cleanup.policy=compact", "min.compaction.lag.ms=3600000")
	plain := d.Client(t, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	for range 20 {
		require.NoError(t, plain.ProduceSync(h.Context(t), &kgo.Record{Topic: compacted, Key: []byte("key"), Value: make([]byte, 300_000)}).FirstErr())
	}
	payer := d.Client(t, kgo.TransactionalID("payer"), kgo.TransactionTimeout(10*time.Minute))
	require.NoError(t, payer.BeginTransaction())
	require.NoError(t, payer.ProduceSync(h.Context(t), &kgo.Record{Topic: paid, Value: []byte("paid")}).FirstErr())
	alter := func(topic, name, value string) {
		results, err := admin.AlterTopicConfigs(h.Context(t), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
		require.NoError(t, errors.Join(err, results[0].Err))
	}

	d.fill(expiring)
	_, err := d.squeeze(mib)
	require.NoError(t, err)
	require.Contains(t, d.node.Log(), "log directory is almost full")
	d.expectAcknowledged()
	require.NoError(t, payer.EndTransaction(h.Context(t), kgo.TryCommit))
	require.Equal(t, []string{"paid"}, consume(t, d.Cluster, paid, 1))
	member := d.Client(t, kgo.ConsumeTopics(d.topic), kgo.ConsumerGroup("readers"), kgo.DisableAutoCommit())
	require.NoError(t, member.PollRecords(h.Context(t), 1).Err())
	require.NoError(t, member.CommitUncommittedOffsets(h.Context(t)))
	member.Close()

	require.NoError(t, d.node.Restart())
	require.NoError(t, d.node.Kill())
	require.NoError(t, d.node.Start())
	d.expectAcknowledged()
	committed, err := admin.FetchOffsets(h.Context(t), "readers")
	require.NoError(t, err)
	require.EqualValues(t, 1, committed[d.topic][0].At)
	h.RequireCode(t, kerr.KafkaStorageError, produce(t, h.Connect(t, d.node.Addr), d.topic, h.Values(strings.Repeat("x", 900_000))).ErrorCode)

	alter(compacted, "min.compaction.lag.ms", "0")
	d.expectWritesToResume()
	d.fill(expiring)
	alter(expiring, "retention.bytes", "1")
	d.expectWritesToResume()
	d.fill(doomed)
	_, err = admin.DeleteTopic(h.Context(t), doomed)
	require.NoError(t, err)
	d.expectWritesToResume()
	d.expectAcknowledged()
	require.NotContains(t, d.node.Log(), "is offline")
}

func TestANodeWithAnAlmostFullDiskLeavesWritesToTheOthers(t *testing.T) {
	d := newSmallDisk(t, 3)
	topic, writer := d.CreateTopic(t, 3), d.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	writeUntilInSyncAre := func(replicas int) {
		h.Until(t, fmt.Sprint(replicas, " in-sync replicas"), func() bool {
			for partition := range int32(3) {
				require.NoError(t, writer.ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Partition: partition, Value: make([]byte, 100_000)}).FirstErr())
			}
			return !slices.ContainsFunc(d.Metadata(t, topic).Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) != replicas })
		})
	}
	writeUntilInSyncAre(3)
	var space syscall.Statfs_t
	require.NoError(t, syscall.Statfs(d.root, &space))
	hog, err := d.squeeze(int(space.Bavail)*int(space.Bsize) - 10*mib)
	require.NoError(t, err)
	writeUntilInSyncAre(2)
	require.NoError(t, os.Remove(hog))
	writeUntilInSyncAre(3)
}

func TestADiskThatAnotherProgramFillsLosesNothingAcknowledged(t *testing.T) {
	d := newSmallDisk(t, 1)
	conn := h.Connect(t, d.node.Addr)
	for range 20 {
		require.NoError(t, d.write(conn, d.topic, 100_000))
	}
	hog, err := d.squeeze(1 << 30)
	require.ErrorIs(t, err, syscall.ENOSPC)
	for d.write(conn, d.topic, 100_000) == nil {
		require.Less(t, len(d.acked), 2000, "writes are never refused")
	}
	require.NoError(t, d.node.Kill())

	require.NoError(t, d.node.Spawn())
	require.Error(t, d.node.Wait(h.Patience))
	require.Contains(t, d.node.Log(), "no space left on device")
	require.NoError(t, os.Remove(hog))
	require.NoError(t, d.node.Start())
	require.Contains(t, d.node.Log(), "recovered after an unclean stop")
	d.expectAcknowledged()
	d.expectWritesToResume()
}
