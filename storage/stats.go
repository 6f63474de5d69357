package storage

import (
	"time"

	"github.com/weirmq/weir/metrics"
)

// DirStats is what metrics show of a log directory.
type DirStats struct {
	Path                    string
	Online                  bool
	Logs                    int
	TotalBytes, UsableBytes int64 // 0 if offline
	StalledFor              time.Duration
	Commits                 *metrics.Histogram // the time to write and sync each group of appends
}

// DirStats describes the directories, in the order configured, without listing their logs.
func (s *Store) DirStats() []DirStats {
	all := make([]DirStats, len(s.dirs))
	for i, d := range s.dirs {
		stats := DirStats{Path: d.path, StalledFor: d.stalledFor(), Commits: &d.committer.latency}
		if d.err() == nil {
			total, usable, err := d.fs.Space(d.path)
			if stats.Online = d.check(err) == nil; stats.Online {
				stats.TotalBytes, stats.UsableBytes = total, usable
			}
		}
		s.mu.Lock()
		stats.Logs = len(d.logs)
		s.mu.Unlock()
		all[i] = stats
	}
	return all
}
