//go:build linux

// Package limits checks that no client and no full disk takes a node down. It needs root, to make a
// memory cgroup and a loop device.
package limits

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	mib         = 1 << 20
	memoryLimit = 512 * mib
)

// newCgroup returns a memory cgroup that lasts as long as the test.
func newCgroup(t *testing.T) h.Cgroup {
	group, err := h.NewCgroup(memoryLimit)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, group.Close()) })
	return group
}

// peakResidentMiB leaves out the page cache, which fills whatever a cgroup allows.
func peakResidentMiB(t *testing.T, n *h.Node) int {
	found := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindStringSubmatch(h.ReadFile(t, fmt.Sprintf("/proc/%d/status", n.PID())))
	require.NotNil(t, found)
	kib, err := strconv.Atoi(found[1])
	require.NoError(t, err)
	return kib >> 10
}
