//go:build compose

package compose

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestComposeFileKeepsEveryRecordThroughAKillAndARestart(t *testing.T) {
	buildImage(t)
	s := newStack(t, harness.Path("..", "docker-compose.yml"), 3)
	s.buildOwnImage()
	s.up()
	for i, addr := range s.addrs {
		require.Equal(t, addr, s.compose("port", fmt.Sprint("weir-", i+1), "9092"), "published on loopback only")
	}
	require.Equal(t, 3, s.createTopic())
	s.useFromHost()
	s.useFromContainer("weir-1:19092")

	console := s.compose("port", "weir-1", "9480")
	require.True(t, strings.HasPrefix(console, "127.0.0.1:"), "published on loopback only")
	_, totals, err := harness.Get("http://"+console+"/api/totals", "X-Weir-Console", "1")
	require.NoError(t, err)
	require.Regexp(t, `"name":"`+topic+`","internal":false,"written":[1-9]`, totals, "the console reaches every leader")

	topics, err := s.admin().ListTopics(harness.Context(t), topic)
	require.NoError(t, err)
	s.compose("kill", fmt.Sprint("weir-", topics[topic].Partitions[0].Leader))
	s.useFromHost()

	s.compose("down")
	s.up()
	s.useFromHost()
	s.useFromContainer("weir-2:19092")
}

func TestBareRunServesOnPort9092(t *testing.T) {
	buildImage(t)
	size, err := strconv.Atoi(docker(t, "image", "inspect", "--format", "{{.Size}}", image))
	require.NoError(t, err)
	require.Less(t, size, 64<<20)
	require.Equal(t, "1000:1000", docker(t, "image", "inspect", "--format", "{{.Config.User}}", image))

	container := docker(t, "create", "--publish", "127.0.0.1:9092:9092", image)
	t.Cleanup(func() { docker(t, "rm", "--force", "--volumes", container) })
	docker(t, "start", container)
	harness.Until(t, "the container to be healthy", func() bool {
		return docker(t, "inspect", "--format", "{{.State.Health.Status}}", container) == "healthy"
	})
	s := &stack{t: t, addrs: []string{"127.0.0.1:9092"}}
	require.Equal(t, 1, s.createTopic())
	s.useFromHost()

	docker(t, "stop", container)
	require.Equal(t, "0", docker(t, "inspect", "--format", "{{.State.ExitCode}}", container))
}

func TestFilesForKafkasImageNeedOnlyTheImageChanged(t *testing.T) {
	buildImage(t)
	for _, c := range []struct {
		file    string
		brokers int
	}{{"single.yml", 1}, {"mounted.yml", 1}, {"combined.yml", 3}, {"isolated.yml", 3}} {
		t.Run(strings.TrimSuffix(c.file, ".yml"), func(t *testing.T) {
			s := newStack(t, harness.Path("compose", "testdata", c.file), c.brokers)
			s.up()
			cluster, err := s.admin().BrokerMetadata(harness.Context(t))
			require.NoError(t, err)
			require.Equal(t, "d2Vpci1jb21wb3NlLXRlcw", cluster.Cluster)
			require.Equal(t, c.brokers, s.createTopic())
			s.useFromHost()

			s.compose("down")
			s.up()
			s.useFromContainer("kafka-1:19092")
		})
	}
}
