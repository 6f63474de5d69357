package membership

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestServingGoesOnForAMinuteWithoutEtcd(t *testing.T) {
	etcd := harness.StartEtcd(t)
	c := start(t, harness.Options{Nodes: 3, Etcd: etcd})
	records, group := newLedger(t, c, 6), harness.Name(t)
	c.Coordinator(t, group)
	harness.AwaitHealthy(t, c.Node(1))
	before := records.leaderships(t)

	require.NoError(t, etcd.Kill())
	producer := records.producer(t)
	consumer := c.Client(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(records.topic), kgo.DisableAutoCommit())
	consumed := 0
	round := func() {
		records.writeWith(t, producer)
		for ctx := harness.Context(t); consumed < 6*records.written; {
			fetches := consumer.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			consumed += fetches.NumRecords()
		}
		require.NoError(t, consumer.CommitUncommittedOffsets(harness.Context(t)))
	}
	keepUp := func(d time.Duration) {
		pace := time.NewTicker(500 * time.Millisecond)
		defer pace.Stop()
		for end := time.Now().Add(d); time.Now().Before(end); <-pace.C {
			round()
		}
	}
	keepUp(time.Minute)
	require.Contains(t, c.Node(2).Log(), "etcd is unavailable")

	require.NoError(t, etcd.Start())
	newLedger(t, c, 1)
	keepUp(4 * time.Second) // twice the time in which a silent broker is fenced
	require.Equal(t, before, records.leaderships(t))
	committed, err := c.Admin(t).FetchOffsets(harness.Context(t), group)
	require.NoError(t, err)
	require.Len(t, committed[records.topic], 6)
	committed.Each(func(o kadm.OffsetResponse) { require.EqualValues(t, records.written, o.At) })
	records.check(t)
}

func TestRecoveryFromTwoLostVoters(t *testing.T) {
	c := start(t, harness.Options{Nodes: 3})
	records := newLedger(t, c, 3)
	awaitVoters(t, c.Node(1), 1, 2, 3)
	survivor := c.Node(3)
	for _, lost := range c.Nodes[:2] {
		require.NoError(t, lost.Freeze())
	}
	for _, lost := range c.Nodes[:2] {
		require.NoError(t, lost.Kill())
		require.NoError(t, lost.Wipe())
	}
	require.NoError(t, c.Node(1).Spawn())
	awaitLog(t, c.Node(1), "weir cluster recover")
	refused(t, survivor, "in use by another weir process", "recover")

	require.NoError(t, c.Kill())
	run(t, survivor, "recover")
	require.NoError(t, c.Start())
	awaitVoters(t, survivor, 1, 2, 3)
	harness.AwaitHealthy(t, survivor)
	records.check(t)
}

func TestRecoveryFromAFullQuota(t *testing.T) {
	const quota = "1048576"
	for name, options := range map[string]func(*testing.T) harness.Options{
		"embedded": func(*testing.T) harness.Options {
			return harness.Options{Nodes: 3, Props: harness.Props{"etcd.quota.bytes": quota}}
		},
		"external": func(t *testing.T) harness.Options {
			return harness.Options{Etcd: harness.StartEtcd(t, "--quota-backend-bytes", quota)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, options(t))
			records, admin, n := newLedger(t, c, 3), c.Admin(t), c.Node(1)
			bulky := c.CreateTopic(t, 1)
			for i := 0; ; i++ {
				require.Less(t, i, 2000, "etcd never filled up")
				replicas := strings.Repeat("0:1,", 4000) + fmt.Sprint("0:", i)
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "leader.replication.throttled.replicas", Value: &replicas}}, bulky)
				cancel()
				if err == nil && altered[0].Err == nil {
					continue
				}
				if _, err := try(n, "health"); err != nil && strings.Contains(err.Error(), "weir cluster reclaim") {
					break
				}
			}
			records.check(t)
			run(t, n, "reclaim")
			harness.AwaitHealthy(t, n)
			newLedger(t, c, 1).check(t)
		})
	}
}

func TestRestoreOfABackupOlderThanTopicsAndElections(t *testing.T) {
	for _, external := range []bool{false, true} {
		t.Run(fmt.Sprint("external=", external), func(t *testing.T) {
			options := harness.Options{Nodes: 3}
			if external {
				options.Etcd = harness.StartEtcd(t)
			}
			c := start(t, options)
			old, backup := newLedger(t, c, 3), filepath.Join(t.TempDir(), "backup.json")
			run(t, c.Node(1), "backup", backup)

			// Node 1 misses records, although the backup has it in sync and leading.
			newer := newLedger(t, c, 1)
			require.NoError(t, c.Node(1).Stop())
			old.write(t)
			epochs := old.leaderships(t)
			usedID := producerID(t, c)
			require.NoError(t, c.Kill())

			if external {
				refused(t, c.Node(1), "--replace", "restore", backup)
				run(t, c.Node(1), "restore", "--replace", backup)
			} else {
				run(t, c.Node(1), "restore", backup)
			}
			require.NoError(t, c.Node(1).Start())
			require.NoError(t, c.Start())
			harness.AwaitHealthy(t, c.Node(2))
			old.check(t)
			for p, now := range old.leaderships(t) {
				require.Greater(t, now[1], epochs[p][1], "leader epoch of partition %d", p)
			}
			require.Greater(t, producerID(t, c), usedID)
			require.NotZero(t, c.Metadata(t, newer.topic).Topics[0].ErrorCode)
			for _, n := range c.Nodes {
				require.NotZero(t, segmentBytes(t, n, newer.topic), "node %d deleted the newer topic's records", n.ID)
			}
		})
	}
}

func TestDamagedBackupIsRefused(t *testing.T) {
	c := start(t, harness.Options{})
	n, backup := c.Node(1), filepath.Join(t.TempDir(), "backup.json")
	run(t, n, "backup", backup)
	refused(t, n, "stop every node first", "restore", backup)
	require.NoError(t, n.Stop())
	whole := harness.ReadFile(t, backup)
	require.NoError(t, os.WriteFile(backup, []byte(whole[:len(whole)/2]), 0o600))
	refused(t, n, "not a whole weir backup", "restore", backup)
	require.NoError(t, os.WriteFile(backup, []byte(strings.Replace(whole, "brokers/1", "brokers/2", 1)), 0o600))
	refused(t, n, "checksum", "restore", backup)
	require.NoError(t, n.Start())
}

func producerID(t *testing.T, c *harness.Cluster) int64 {
	t.Helper()
	id, _, err := c.Client(t).ProducerID(harness.Context(t))
	require.NoError(t, err)
	return id
}

// segmentBytes adds up a topic's segments anywhere in a node's log directory.
func segmentBytes(t *testing.T, n *harness.Node, topic string) (total int64) {
	t.Helper()
	require.NoError(t, filepath.Walk(n.LogDirs[0], func(path string, info os.FileInfo, err error) error {
		if err == nil && strings.Contains(path, topic) && strings.HasSuffix(path, ".log") {
			total += info.Size()
		}
		return err
	}))
	return total
}
