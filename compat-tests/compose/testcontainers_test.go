//go:build compose

package compose

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

var testcontainers = harness.Jars{"org.testcontainers:testcontainers-kafka:2.0.5"}

func compileKafkaModule() (string, error) {
	return testcontainers.Compile("testcontainers/KafkaModule.java")
}

func TestTestcontainersKafkaModuleStartsTheImage(t *testing.T) {
	buildImage(t)
	cmd := testcontainers.Java(compileKafkaModule, "-Dapi.version="+docker(t, "version", "--format", "{{.Server.APIVersion}}"), "KafkaModule", image)
	// The reaper, the start-up checks and the search for the host would each pull an image.
	cmd.Env = append(os.Environ(), "TESTCONTAINERS_RYUK_DISABLED=true", "TESTCONTAINERS_CHECKS_DISABLE=true", "TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1")
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	module := harness.Background(t, cmd)
	t.Cleanup(func() {
		require.NoError(t, input.Close())
		require.NoError(t, module.Wait(harness.Patience))
	})
	harness.Until(t, "the module to start the container", func() bool { return len(module.Lines()) > 0 || !module.Running() })
	require.True(t, module.Running())

	s := &stack{t: t, addrs: module.Lines()}
	require.Equal(t, 1, s.createTopic())
	s.useFromHost()
}
