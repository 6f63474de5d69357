package broker

import (
	"context"

	"go.uber.org/zap"

	"github.com/weirmq/weir/metrics"
)

// collectDisks is apart from collectSpace, which a hung disk can hold up.
func (n *Node) collectDisks(_ context.Context, s *metrics.Scrape) {
	for _, dir := range n.store.DirHealth() {
		s.Flag("weir_log_dir_online", "Whether the log directory works.", dir.Online, "dir", dir.Path)
		s.Gauge("weir_log_dir_stalled_seconds", "Age of the oldest unfinished write or sync.", dir.StalledFor.Seconds(), "dir", dir.Path)
		s.Histogram("weir_log_sync_duration_seconds", "Time to write and sync one group of appends.", dir.Commits, "dir", dir.Path)
	}
}

func (n *Node) collectSpace(_ context.Context, s *metrics.Scrape) {
	s.Gauge("weir_damaged_replicas", "Replicas with records that failed their check and are not yet repaired.", float64(len(n.store.WithBadRanges())))
	for _, dir := range n.store.DirUsage() {
		s.Gauge("weir_log_dir_replicas", "Replicas in the log directory.", float64(dir.Logs), "dir", dir.Path)
		if dir.Err != nil {
			n.log.Warn("cannot measure a log directory's free space", zap.String("dir", dir.Path), zap.Error(dir.Err))
			continue
		}
		s.Gauge("weir_log_dir_capacity_bytes", "Size of the log directory's file system.", float64(dir.TotalBytes), "dir", dir.Path)
		s.Gauge("weir_log_dir_free_bytes", "Space left on that file system.", float64(dir.UsableBytes), "dir", dir.Path)
	}
}

func (n *Node) collectCompaction(_ context.Context, s *metrics.Scrape) {
	backlog := n.cleaner.Backlog()
	s.Gauge("weir_compaction_backlog_partitions", "Replicas whose compaction is due and not done.", float64(backlog.Logs))
	s.Gauge("weir_compaction_backlog_bytes", "Bytes in those replicas that have never been compacted.", float64(backlog.DirtyBytes))
	s.Gauge("weir_compaction_max_dirty_ratio", "The largest share of a replica that could be compacted and is not.", backlog.MaxDirtyRatio)
}
