package storage

import (
	"time"

	"github.com/weirmq/weir/metrics"
)

// DirHealth says how a log directory performs.
type DirHealth struct {
	Path       string
	Online     bool
	StalledFor time.Duration
	Commits    *metrics.Histogram // the time to write and sync each group of appends
}

// DirHealth describes the directories, in the order configured. It never waits for a disk.
func (s *Store) DirHealth() []DirHealth {
	all := make([]DirHealth, len(s.dirs))
	for i, d := range s.dirs {
		all[i] = DirHealth{Path: d.path, Online: d.err() == nil, StalledFor: d.stalledFor(), Commits: &d.committer.latency}
	}
	return all
}

// DirUsage says how full a log directory is.
type DirUsage struct {
	Path                    string
	Logs                    int
	TotalBytes, UsableBytes int64
	Err                     error // why the sizes are unknown
}

// DirUsage describes the directories that are online. Unlike Dirs it lists no logs, and takes nothing offline.
func (s *Store) DirUsage() (all []DirUsage) {
	for _, d := range s.dirs {
		if d.err() != nil {
			continue
		}
		s.mu.Lock()
		usage := DirUsage{Path: d.path, Logs: len(d.logs)}
		s.mu.Unlock()
		usage.TotalBytes, usage.UsableBytes, usage.Err = d.fs.Space(d.path)
		all = append(all, usage)
	}
	return all
}
