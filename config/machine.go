package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/weirmq/weir/memory"
)

// The container image sets containerVariable, which selects the paths and defaults of Kafka's image.
const (
	containerVariable = "WEIR_CONTAINER=true"
	containerFile     = "/mnt/shared/config/server.properties"
)

// machine is what defaults may depend on besides other settings.
type machine struct {
	name                 string
	container            bool
	memoryBytes          int64
	mountedFile, dataDir string // only in a container
}

func inspectMachine(environ []string) (machine, error) {
	name, err := os.Hostname()
	if err != nil {
		return machine{}, fmt.Errorf("cannot learn this machine's name: %w", err)
	}
	host := machine{name: name, memoryBytes: memory.Limit(), container: slices.Contains(environ, containerVariable)}
	if !host.container {
		return host, nil
	}
	if _, err := os.Stat(containerFile); !errors.Is(err, fs.ErrNotExist) {
		host.mountedFile = containerFile
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return machine{}, fmt.Errorf("cannot list the container's volumes: %w", err)
	}
	host.dataDir = containerDataDir(string(mounts))
	return host, nil
}

// containerDataDir prefers a volume on one of Kafka's default directories. A compose file that mounts one
// expects the data there, and would lose it with the container if it went anywhere else.
func containerDataDir(mountinfo string) string {
	const mountPoint = 4
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) > mountPoint && slices.Contains([]string{"/tmp/kafka-logs", "/tmp/kraft-combined-logs"}, fields[mountPoint]) {
			return fields[mountPoint]
		}
	}
	return "/var/lib/kafka/data"
}
