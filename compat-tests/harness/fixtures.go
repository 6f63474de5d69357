package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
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
	launch, _ := shared.LoadOrStore(nodes, sync.OnceValues(func() (*Cluster, error) { return Launch(Options{Nodes: nodes, Props: Steady(nodes, Props{})}) }))
	c, err := launch.(func() (*Cluster, error))()
	require.NoError(t, err)
	return c
}

// Steady adds the settings that keep a busy machine, and the balancer, from moving leaders under tests that stop no node.
func Steady(nodes int, props Props) Props {
	if nodes > 1 {
		props["broker.session.timeout.ms"], props["balancer.enable"] = "120000", "false"
	}
	return props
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
