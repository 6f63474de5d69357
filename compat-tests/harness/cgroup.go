package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Cgroup limits the memory of processes on Linux, page cache included. Making one needs root.
type Cgroup struct{ dir string }

// NewCgroup makes a memory cgroup without swap. The caller closes it.
func NewCgroup(bytes int64) (Cgroup, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Cgroup{}, err
	}
	// In version 2, a group that holds processes cannot have children with limits, so this is a sibling.
	parent := filepath.Join("/sys/fs/cgroup", filepath.Dir(strings.TrimSpace(strings.TrimPrefix(string(own), "0::"))))
	limits := [][2]string{{"memory.max", fmt.Sprint(bytes)}, {"memory.swap.max", "0"}}
	if v1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); v1 != nil {
		parent = filepath.Join("/sys/fs/cgroup/memory", string(v1[1]))
		limits = [][2]string{{"memory.limit_in_bytes", fmt.Sprint(bytes)}, {"memory.swappiness", "0"}}
	}
	dir, err := os.MkdirTemp(parent, "weir-compat-")
	if err != nil {
		return Cgroup{}, fmt.Errorf("this needs the right to make a memory cgroup: %w", err)
	}
	for _, limit := range limits {
		if err := os.WriteFile(filepath.Join(dir, limit[0]), []byte(limit[1]), 0o600); err != nil {
			return Cgroup{}, errors.Join(err, os.Remove(dir))
		}
	}
	return Cgroup{dir}, nil
}

// Wrapper, as a node's, runs it inside the cgroup from its first instruction.
func (g Cgroup) Wrapper() []string {
	return []string{"sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, g.dir}
}

// Close removes the cgroup once its processes have gone.
func (g Cgroup) Close() error { return Poll(Patience, func() error { return os.Remove(g.dir) }) }
