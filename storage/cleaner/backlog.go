package cleaner

// Backlog is the compaction that is due and not done.
type Backlog struct {
	Logs          int
	DirtyBytes    int64
	MaxDirtyRatio float64 // among all compacted logs, due or not
}

// Backlog measures the logs whose dirty share has passed min.cleanable.dirty.ratio, or whose oldest
// dirty record has passed max.compaction.lag.ms.
func (c *Cleaner) Backlog() (b Backlog) {
	nowMs := c.Now().UnixMilli()
	for _, log := range c.Store.CompactedLogs() {
		topic := log.Config()
		if topic == nil || log.Err() != nil {
			continue
		}
		p := pass{log: log, topic: topic, nowMs: nowMs, dirtyFrom: log.Cleaned().Offset}
		overdue := p.chooseSegments(nowMs - topic.MaxCompactionLagMs)
		if b.MaxDirtyRatio = max(b.MaxDirtyRatio, p.dirtyRatio); !overdue && p.dirtyRatio <= topic.MinCleanableDirtyRatio {
			continue
		}
		b.Logs++
		for _, s := range p.segments {
			if s.End > p.dirtyFrom {
				b.DirtyBytes += s.Size
			}
		}
	}
	return b
}
