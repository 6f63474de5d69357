package controller

import "time"

// outcome is how a heartbeat to the controller ended.
type outcome int

const (
	answered   outcome = iota
	storeDown          // answered, by a controller that cannot write
	unanswered         // timed out, or the node says that it is not the controller
	broken             // the connection was refused or cut
)

const (
	// brokenBeats is how many heartbeats in a row must find the connection broken.
	brokenBeats = 3
	// fencedPatience makes a fenced node slow to take over, since the controller cannot hear it either,
	// and two nodes that cannot reach each other would otherwise pass the key back and forth.
	fencedPatience = 10
)

// standby is a node's pure judgement of one controller. Silence is summed over heartbeats, each
// counting for no more than its timeout, so a pause of this process is not taken for the other's.
type standby struct {
	timing
	silence   time.Duration
	breaks    int
	cutOff    bool      // the controller says that it cannot write
	readSince time.Time // since when this node has reached the store although the controller cannot
}

// beatTimeout divides the silence that a standby waits for into three heartbeats.
func (t timing) beatTimeout() time.Duration { return (t.session - t.suspect) / 3 }

func (s *standby) record(result outcome, took time.Duration) {
	switch result {
	case answered:
		*s = standby{timing: s.timing}
	case storeDown:
		s.silence, s.breaks, s.cutOff = 0, 0, true
	case broken:
		s.breaks++
	case unanswered:
		s.silence += min(took, s.beatTimeout())
	}
}

func (s *standby) recordRead(ok bool, now time.Time) {
	if !ok || !s.cutOff {
		s.readSince = time.Time{}
	} else if s.readSince.IsZero() {
		s.readSince = now
	}
}

// fate returns broken or unanswered if the controller seems dead, and otherwise answered.
func (s *standby) fate(fenced bool) outcome {
	patience := 1
	if fenced {
		patience = fencedPatience
	}
	switch {
	case s.breaks >= brokenBeats*patience:
		return broken
	case s.silence >= 3*s.beatTimeout()*time.Duration(patience):
		return unanswered
	}
	return answered
}

// stranded reports whether the controller is alive but cut off from a store that works. When the
// store itself returns, the controller reaches it well within this time and keeps its place.
func (s *standby) stranded(now time.Time) bool {
	return !s.readSince.IsZero() && now.Sub(s.readSince) >= 2*s.session
}
