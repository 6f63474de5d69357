//go:build compose

package compose

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/compose/records"
	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	image = "weir-compose-test"
	topic = "numbers"
	step  = 300 // records written at a time
)

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := harness.Output(cmd)
	require.NoError(t, err)
	return strings.TrimSpace(out)
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, exec.Command("docker", args...))
}

// buildImage builds the Dockerfile. GO_IMAGE and BASE_IMAGE, if set, replace its base images.
func buildImage(t *testing.T) {
	t.Helper()
	docker(t, "build", "--build-arg", "GO_IMAGE", "--build-arg", "BASE_IMAGE", "--tag", image, harness.Path(".."))
}

// stack is a compose project with its own name and ports, and the count of numbers written to it.
type stack struct {
	t        *testing.T
	file     string
	project  string
	env      []string
	addrs    []string // on the host
	written  int
	ownImage bool
}

func newStack(t *testing.T, file string, brokers int) *stack {
	t.Helper()
	s := &stack{t: t, file: file, project: "weir-test-" + strings.ToLower(rand.Text()[:8]), env: append(os.Environ(), "IMAGE="+image)}
	for i := range brokers {
		addr := harness.ReserveAddr(t)
		_, port, err := net.SplitHostPort(addr)
		require.NoError(t, err)
		s.addrs, s.env = append(s.addrs, addr), append(s.env, fmt.Sprintf("WEIR_PORT_%d=%s", i+1, port))
	}
	console := harness.ReserveAddr(t)
	s.env = append(s.env, "WEIR_CONSOLE_PORT="+strings.TrimPrefix(console, "127.0.0.1:"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.compose("logs", "--no-color", "--tail", "60"))
		}
		s.compose("down", "--volumes", "--timeout", "1")
		if s.ownImage {
			assert.NoError(t, run("docker", "rmi", s.project))
		}
	})
	return s
}

// buildOwnImage names an image that does not exist yet, so that up has to build it.
func (s *stack) buildOwnImage() { s.env, s.ownImage = append(s.env, "WEIR_IMAGE="+s.project), true }

// compose runs the Compose plug-in, or the stand-alone program where that is missing.
func (s *stack) compose(args ...string) string {
	s.t.Helper()
	command := []string{"docker", "compose"}
	if run("docker", "compose", "version") != nil {
		command = []string{"docker-compose"}
	}
	cmd := exec.Command(command[0], slices.Concat(command[1:], []string{"--file", s.file, "--project-name", s.project}, args)...)
	cmd.Env = s.env
	return output(s.t, cmd)
}

// up returns once every container is healthy.
func (s *stack) up() {
	s.t.Helper()
	s.compose("up", "--detach", "--wait", "--wait-timeout", strconv.Itoa(int(harness.Patience.Seconds())))
}

func (s *stack) admin() *kadm.Client {
	s.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.addrs...))
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// createTopic leaves the replication factor to the cluster, and returns it.
func (s *stack) createTopic() int {
	s.t.Helper()
	created, err := s.admin().CreateTopic(harness.Context(s.t), 3, -1, nil, topic)
	require.NoError(s.t, err)
	return int(created.ReplicationFactor)
}

// useFromHost writes more numbers through the published ports and reads all of them back.
func (s *stack) useFromHost() {
	s.t.Helper()
	require.NoError(s.t, records.Write(harness.Context(s.t), s.addrs, topic, s.written, s.written+step))
	s.written += step
	require.NoError(s.t, records.Check(harness.Context(s.t), s.addrs, topic, s.written))
}

// useFromContainer does the same from another container on the project's network.
func (s *stack) useFromContainer(bootstrap string) {
	s.t.Helper()
	client := filepath.Join(s.t.TempDir(), "client")
	build := exec.Command("go", "build", "-o", client, "./client")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+docker(s.t, "version", "--format", "{{.Server.Arch}}"))
	output(s.t, build)
	container := docker(s.t, "create", "--network", s.project+"_default", "--no-healthcheck", "--entrypoint", "/client", image,
		"-bootstrap", bootstrap, "-topic", topic, "-first", strconv.Itoa(s.written), "-end", strconv.Itoa(s.written+step))
	defer docker(s.t, "rm", "--force", "--volumes", container)
	docker(s.t, "cp", client, container+":/client")
	docker(s.t, "start", "--attach", container)
	s.written += step
}
