// Package memory finds how much memory the process may use, and shares it out among those who ask.
package memory

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Limit returns the least of the machine's memory and the limits of the process's cgroup and its parents.
var Limit = sync.OnceValue(func() int64 { return min(machineBytes(), cgroupLimit(os.DirFS("/"))) })

const unlimited = math.MaxInt64

// cgroupLimit reads both versions, since a machine may mount both.
func cgroupLimit(root fs.FS) int64 {
	limit := int64(unlimited)
	for line := range strings.Lines(readIfPossible(root, "/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			limit = min(limit, leastUpwards(root, "cgroup2", fields[2], "memory.max", "memory.high"))
		case namesMemory(fields[1]):
			limit = min(limit, leastUpwards(root, "cgroup", fields[2], "memory.limit_in_bytes"))
		}
	}
	return limit
}

func namesMemory(controllers string) bool {
	return slices.Contains(strings.Split(controllers, ","), "memory")
}

// leastUpwards returns the least number in the files of a group and of the parents that are mounted.
func leastUpwards(root fs.FS, filesystem, group string, files ...string) int64 {
	limit := int64(unlimited)
	for line := range strings.Lines(readIfPossible(root, "/proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || source[0] != filesystem || filesystem == "cgroup" && !namesMemory(source[2]) {
			continue
		}
		// A container is often shown only its own group, at the mount point.
		mounted, mountPoint := strings.TrimSuffix(mount[3], "/"), mount[4]
		below, visible := strings.CutPrefix(group+"/", mounted+"/")
		if !visible {
			continue
		}
		for dir, more := path.Clean("/"+below), true; more; dir, more = path.Dir(dir), dir != "/" {
			for _, file := range files {
				if value, err := strconv.ParseInt(strings.TrimSpace(readIfPossible(root, path.Join(mountPoint, dir, file))), 10, 64); err == nil {
					limit = min(limit, value)
				}
			}
		}
	}
	return limit
}

// readIfPossible treats a file that is missing or forbidden as empty: many systems show no cgroups.
func readIfPossible(root fs.FS, name string) string {
	content, err := fs.ReadFile(root, strings.TrimPrefix(name, "/"))
	if err != nil {
		return ""
	}
	return string(content)
}
