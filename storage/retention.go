package storage

// enforceRetention moves the log's start past the segments that are too old or too many. Their files
// go at the next checkpoint.
func (l *Log) enforceRetention(nowMs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.config == nil || l.err() != nil {
		return
	}
	c, first := l.config, l.segmentAt(l.start)
	size, start := totalSize(l.segments[first:]), l.start
	for i := first; c.Delete && i < len(l.segments) && l.segmentEnd(i) <= l.highWatermark; i++ {
		s := l.segments[i]
		// Subtracting from the present cannot overflow, as adding to a client's timestamp could.
		tooOld := c.RetentionMs >= 0 && s.newestMs() < nowMs-c.RetentionMs
		tooMuch := c.RetentionBytes >= 0 && size-s.size >= c.RetentionBytes
		if !tooOld && !tooMuch && s.size > 0 {
			break
		}
		size, start = size-s.size, l.segmentEnd(i)
	}
	if start == l.end && l.active().size > 0 {
		l.roll()
		l.home().wantCheckpoint()
	}
	l.advanceStart(start)
}

func (l *Log) expireProducers(nowMs, maxAgeMs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.producers.Empty() || l.err() != nil {
		return
	}
	l.producers.Expire(nowMs, maxAgeMs)
	// Without this, a node that restarts daily would never see a producer grow old.
	l.home().journal.touch(l)
}
