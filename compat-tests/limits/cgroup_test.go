//go:build linux

// Package limits checks that no client and no full disk takes a node down. It needs root, to make a
// memory cgroup and a loop device.
package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	mib         = 1 << 20
	memoryLimit = 512 * mib
)

// cgroup is a memory cgroup that lasts as long as the test.
type cgroup struct{ dir string }

func newCgroup(t *testing.T) cgroup {
	own := read(t, "/proc/self/cgroup")
	var parent string
	var limits [][2]string
	if v1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindStringSubmatch(own); v1 != nil {
		parent = filepath.Join("/sys/fs/cgroup/memory", v1[1])
		limits = [][2]string{{"memory.limit_in_bytes", fmt.Sprint(memoryLimit)}, {"memory.swappiness", "0"}}
	} else {
		// In version 2, a group that holds processes cannot have children with limits, so this is a sibling.
		parent = filepath.Join("/sys/fs/cgroup", filepath.Dir(strings.TrimSpace(strings.TrimPrefix(own, "0::"))))
		limits = [][2]string{{"memory.max", fmt.Sprint(memoryLimit)}, {"memory.swap.max", "0"}}
	}
	dir, err := os.MkdirTemp(parent, "weir-compat-")
	require.NoError(t, err, "this suite needs the right to make a memory cgroup")
	t.Cleanup(func() { h.Eventually(t, "the cgroup to empty", func() error { return os.Remove(dir) }) })
	for _, limit := range limits {
		require.NoError(t, os.WriteFile(filepath.Join(dir, limit[0]), []byte(limit[1]), 0o600))
	}
	return cgroup{dir}
}

// command runs weir inside the cgroup from its first instruction.
func (g cgroup) command() []string {
	return []string{"sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, g.dir, h.WeirCommand().Path}
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// peakResidentMiB leaves out the page cache, which fills whatever a cgroup allows.
func peakResidentMiB(t *testing.T, n *h.Node) int {
	found := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindStringSubmatch(read(t, fmt.Sprintf("/proc/%d/status", n.PID())))
	require.NotNil(t, found)
	kib, err := strconv.Atoi(found[1])
	require.NoError(t, err)
	return kib >> 10
}
