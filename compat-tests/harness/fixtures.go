package harness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Start gives a test a cluster of its own, to configure, stop and break. A failed test shows its
// logs. Someone else's cluster cannot be treated so, and under COMPAT_BOOTSTRAP the test is skipped.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	if ExternalBootstrap() != "" {
		t.Skip("needs a cluster that the test can configure and stop")
	}
	c, err := Launch(options)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
		require.NoError(t, c.Close())
	})
	return c
}

// shared maps a number of nodes to the function that launches that cluster once.
var shared sync.Map

// Shared returns this test process's cluster of the given size, or the one at COMPAT_BOOTSTRAP.
// Tests must leave its nodes and broker settings alone, and the package's TestMain must call Main.
func Shared(t testing.TB, nodes int) *Cluster {
	t.Helper()
	if bootstrap := ExternalBootstrap(); bootstrap != "" {
		c := &Cluster{Broker: Target(), external: bootstrap}
		if have := len(c.Metadata(t).Brokers); have < nodes {
			t.Skipf("needs %d brokers, and the cluster at %s has %d", nodes, bootstrap, have)
		}
		return c
	}
	launch, _ := shared.LoadOrStore(nodes, sync.OnceValues(func() (*Cluster, error) { return Launch(Options{Nodes: nodes}) }))
	c, err := launch.(func() (*Cluster, error))()
	require.NoError(t, err)
	return c
}

// Main runs a package's tests and then closes its shared clusters, showing their logs after a failure.
func Main(m *testing.M) {
	status := m.Run()
	for _, launch := range shared.Range {
		c, err := launch.(func() (*Cluster, error))()
		if err != nil {
			continue // The tests that asked for it have reported this.
		}
		status = c.Finish(status)
	}
	os.Exit(status)
}

// Finish closes a cluster that a package's tests have shared, and returns their exit status, or 1 if closing fails.
func (c *Cluster) Finish(status int) int {
	if status != 0 {
		fmt.Print(c.Logs())
	}
	if err := c.Close(); err != nil {
		fmt.Println(err)
		return 1
	}
	return status
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// Name returns a new name for a topic, group or transactional ID, which tells what test made it.
func Name(t testing.TB) string {
	return fmt.Sprintf("%.60s-%s", notInNames.ReplaceAllString(t.Name(), "-"), rand.Text()[:8])
}

// Client returns a franz-go client that is closed with the test.
func (c *Cluster) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Addrs()...)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// Admin returns an admin client that is closed with the test.
func (c *Cluster) Admin(t testing.TB) *kadm.Client {
	t.Helper()
	return kadm.NewClient(c.Client(t))
}

// Metadata describes the brokers and the named topics, never from a cache.
func (c *Cluster) Metadata(t testing.TB, topics ...string) *kmsg.MetadataResponse {
	t.Helper()
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	var reply kmsg.Response
	Eventually(t, "a broker to answer Metadata", func() (err error) {
		reply, err = c.askAny(request)
		return err
	})
	return reply.(*kmsg.MetadataResponse)
}

// askAny returns the reply of the first broker that gives one.
func (c *Cluster) askAny(request kmsg.Request) (kmsg.Response, error) {
	var failures error
	for _, addr := range c.Addrs() {
		reply, err := Ask(addr, request)
		if err == nil {
			return reply, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// CreateTopic makes a topic with a new name, the default replication factor and "key=value"
// settings. It returns once every partition's leader serves it.
func (c *Cluster) CreateTopic(t testing.TB, partitions int32, settings ...string) string {
	t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	topic := Name(t)
	_, err := c.Admin(t).CreateTopic(Context(t), partitions, -1, configs, topic)
	require.NoError(t, err)
	for partition := range partitions {
		c.Leader(t, topic, partition)
	}
	return topic
}

// Leader waits until some broker serves a partition as its leader, and returns its ID and address.
func (c *Cluster) Leader(t testing.TB, topic string, partition int32) (id int32, addr string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("a leader of %s-%d", topic, partition), func() error {
		metadata := c.Metadata(t, topic)
		for _, p := range metadata.Topics[0].Partitions {
			for _, b := range metadata.Brokers {
				if p.Partition == partition && b.NodeID == p.Leader {
					id, addr = b.NodeID, fmt.Sprintf("%s:%d", b.Host, b.Port)
					return leads(addr, topic, partition)
				}
			}
		}
		return errors.Join(errors.New("metadata names none"), kerr.ErrorForCode(metadata.Topics[0].ErrorCode))
	})
	return id, addr
}

func leads(addr, topic string, partition int32) error {
	reply, err := Ask(addr, &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1}},
	}}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode)
}

// Coordinator waits until a group's coordinator has loaded, and returns its ID and address.
func (c *Cluster) Coordinator(t testing.TB, group string) (id int32, addr string) {
	t.Helper()
	Eventually(t, "the coordinator of "+group, func() error {
		reply, err := c.askAny(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: group})
		if err != nil {
			return err
		}
		found := reply.(*kmsg.FindCoordinatorResponse)
		if found.ErrorCode != 0 {
			return kerr.ErrorForCode(found.ErrorCode)
		}
		id, addr = found.NodeID, fmt.Sprintf("%s:%d", found.Host, found.Port)
		if reply, err = Ask(addr, &kmsg.OffsetFetchRequest{Version: 7, Group: group}); err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.(*kmsg.OffsetFetchResponse).ErrorCode)
	})
	return id, addr
}

// OnOneAndThree runs a test as the subtests "1-node" and "3-nodes".
func OnOneAndThree(t *testing.T, test func(t *testing.T, nodes int)) {
	t.Run("1-node", func(t *testing.T) { test(t, 1) })
	t.Run("3-nodes", func(t *testing.T) { test(t, 3) })
}

// TempFile returns the path of a new file that lasts as long as the test.
func TempFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ReadFile returns the content of a file that must exist.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// ReserveAddr is FreeAddr for a test.
func ReserveAddr(t testing.TB) string {
	t.Helper()
	addr, err := FreeAddr()
	require.NoError(t, err)
	return addr
}

// Commit commits a group's offsets for a topic's partitions, from 0 on.
func Commit(t testing.TB, admin *kadm.Client, group, topic string, offsets ...int64) {
	t.Helper()
	all := kadm.Offsets{}
	for partition, offset := range offsets {
		all.AddOffset(topic, int32(partition), offset, -1)
	}
	require.NoError(t, admin.CommitAllOffsets(Context(t), group, all))
}

// AwaitHealthy waits until `weir cluster health --strict` passes with a node's settings.
func AwaitHealthy(t testing.TB, n *Node) {
	t.Helper()
	Eventually(t, "a healthy cluster", func() error {
		_, err := Output(WeirCommand("cluster", "health", "--strict", n.PropertiesFile()))
		return err
	})
}
