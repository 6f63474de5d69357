package storage

import "math"

// enforceRetention looks only at the logs that have changed, until a segment somewhere is due to expire.
func (d *dir) enforceRetention(nowMs int64) {
	logs, next := d.journal.takeStirred(), &d.schedule.nextExpiryMs
	if nowMs >= *next {
		logs, *next = d.sortedLogs(), math.MaxInt64
	}
	for _, l := range logs {
		*next = min(*next, l.enforceRetention(nowMs))
	}
}

// enforceRetention moves the log's start past the segments that are too old or too many. Their files
// go at the next checkpoint. It returns when the oldest that stays will be too old.
func (l *Log) enforceRetention(nowMs int64) (expiryMs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	expiryMs = math.MaxInt64
	if l.config == nil || l.err() != nil {
		return expiryMs
	}
	c, first := l.config, l.segmentAt(l.start)
	size, start := totalSize(l.segments[first:]), l.start
	for i := first; c.Delete && i < len(l.segments) && l.segmentEnd(i) <= l.highWatermark; i++ {
		s := l.segments[i]
		// Subtracting from the present cannot overflow, as adding to a client's timestamp could.
		tooOld := c.RetentionMs >= 0 && s.newestMs() < nowMs-c.RetentionMs
		tooMuch := c.RetentionBytes >= 0 && size-s.size >= c.RetentionBytes
		if !tooOld && !tooMuch && s.size > 0 {
			if c.RetentionMs >= 0 && s.newestMs() < math.MaxInt64-c.RetentionMs {
				expiryMs = s.newestMs() + c.RetentionMs
			}
			break
		}
		size, start = size-s.size, l.segmentEnd(i)
	}
	if start == l.end && l.active().size > 0 {
		l.roll()
		l.home().wantCheckpoint()
	}
	l.advanceStart(start)
	return expiryMs
}

func (l *Log) expireProducers(nowMs, maxAgeMs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.countProducers()
	if l.producers.Empty() || l.err() != nil {
		return
	}
	l.producers.Expire(nowMs, maxAgeMs)
	// Without this, a node that restarts daily would never see a producer grow old.
	l.home().journal.touch(l)
}
