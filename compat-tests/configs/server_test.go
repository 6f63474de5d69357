package configs

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

const ownCommand = "this is weir's command line"

func TestFailedStartEndsWithOneLineNamingTheCause(t *testing.T) {
	harness.WeirOnly(t, ownCommand)
	running := harness.Start(t, harness.Options{}).Nodes[0]
	for override, want := range map[string]string{
		"num.partitions=many":                   "num.partitions",
		"listeners=SSL://127.0.0.1:0":           "TLS needs a key",
		"listeners=PLAINTEXT://" + running.Addr: running.Addr,
		"log.dirs=" + running.Props["log.dirs"]: running.Props["log.dirs"],
	} {
		server := harness.Background(t, harness.WeirCommand("server",
			"--override", "log.dirs="+t.TempDir(), "--override", "listeners=PLAINTEXT://127.0.0.1:0", "--override", override))
		require.EqualError(t, server.Wait(harness.Patience), "exit status 1", override)
		_, message, _ := strings.Cut("\n"+server.Stderr(), "\nweir: ")
		require.Contains(t, message, want)
		require.Equal(t, 1, strings.Count(message, "\n"), message)
	}
}

func TestServerStopsCleanlyAndWritesItsProfile(t *testing.T) {
	harness.WeirOnly(t, ownCommand)
	path := filepath.Join(t.TempDir(), "cpu.pprof")
	node := harness.Start(t, harness.Options{Env: []string{"WEIR_CPU_PROFILE=" + path}}).Nodes[0]
	require.NoError(t, node.Signal(os.Interrupt))
	require.NoError(t, node.Wait(harness.Patience))
	require.NotRegexp(t, "WARN|ERROR", node.Log())

	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	profile, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	require.Contains(t, string(profile), "nanoseconds")
}
