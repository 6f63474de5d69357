package producers

const (
	// CrowdedAt is the number of producers from which a partition sheds the silent ones.
	CrowdedAt = 100_000
	// FullAt is the number at which a leader takes no new one.
	FullAt = 200_000
	// maxProducers bounds a replica that copies days of its leader's log in minutes. Forgetting the oldest
	// quarter leaves more than FullAt, and so all that the leader has promised to remember.
	maxProducers = 280_000

	// promisedMs is how long a producer is remembered however crowded its partition: three times the
	// longest default delivery timeout of the main clients.
	promisedMs = 15 * 60_000
)

// Len counts the producers that have state, or are being verified.
func (s *State) Len() int { return len(s.producers) + len(s.verifications) }

// Knows reports whether a producer is among those that Len counts.
func (s *State) Knows(id int64) bool {
	_, p := s.search(id)
	_, verifying := s.verifications[id]
	return p != nil || verifying
}

// Shed forgets the producers that have been silent for longer than is promised. A flood of IDs
// mostly writes one batch with each, and passersOnly spares the others.
func (s *State) Shed(nowMs int64, passersOnly bool) {
	s.forget(func(p *producer) bool {
		return p.silentFor(nowMs) >= promisedMs && (!passersOnly || p.count == 1 && p.coordinatorEpoch == none)
	})
	s.expireVerifications(nowMs - abandonedAfterMs)
}

// silentFor counts from the first call after the producer's latest write.
func (p *producer) silentFor(nowMs int64) int64 {
	if p.idleSinceMs == 0 {
		p.idleSinceMs = nowMs
	}
	return nowMs - p.idleSinceMs
}
