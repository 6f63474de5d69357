package replication

import "github.com/weirmq/weir/protocol"

// RecordBytes returns the size of the records in a finished response.
func (f *Fetch) RecordBytes() int { return protocol.SpansLen(f.spans) }

// Withhold empties a finished response, for a reader over its quota. The next fetch of the session
// reports all that this one would have.
func (f *Fetch) Withhold() {
	s := f.session
	if s == nil {
		return
	}
	for i := range f.answers {
		f.answers[i].entry.reported = false
		s.enqueue(f.answers[i].entry)
	}
	protocol.ReleaseSpans(f.spans)
	f.spans, f.Records, f.Response.Topics = emptied(f.spans), emptied(f.Records), f.Response.Topics[:0]
	if f.manager.sessions.abandonIfNew(s) {
		f.Response.SessionID = 0
	}
}

// abandonIfNew drops a session whose first response is withheld. Clients take such a response for
// no session, and would leave it behind.
func (c *sessionCache) abandonIfNew(s *session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	isNew := s.id != 0 && !s.evicted && s.nextEpoch == 1
	if isNew {
		c.evict(s, nil)
	}
	return isNew
}
