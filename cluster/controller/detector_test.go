package controller

import (
	"fmt"
	"testing"
	"time"
)

// watched runs a detector on node 1 of a scenario.
type watched struct {
	*scenario
	detector *detector
}

func newWatched(t *testing.T, brokers int) watched {
	s := newScenario(t, make([]string, brokers)...)
	w := watched{s, newDetector(timingOf(s.cfg), 1, s.now)}
	w.detector.follow(s.image, s.now)
	return w
}

// pass lets time go by while the given brokers send heartbeats, and checks the verdict.
func (w watched) pass(period time.Duration, beating []int32, want verdict) {
	w.t.Helper()
	for end := w.now.Add(period); w.now.Before(end); {
		w.now = w.now.Add(w.detector.tick)
		for _, id := range beating {
			w.detector.heartbeat(heartbeat{id, w.image.Brokers[id].Incarnation}, w.now)
		}
		w.detector.advance(w.now)
	}
	if got := w.detector.judge(); fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestSilentBrokerIsFencedUntilItIsHeardAgain(t *testing.T) {
	w := newWatched(t, 3)
	w.pass(w.detector.session-w.detector.tick, ids(1, 2), verdict{})
	w.detector.heartbeat(heartbeat{3, w.id()}, w.now) // Another process with its ID.
	w.pass(w.detector.tick, ids(1, 2), verdict{fence: ids(3)})
	w.fence(3)
	w.detector.follow(w.image, w.now)
	w.pass(time.Minute, ids(1, 2), verdict{})
	w.pass(w.detector.tick, ids(1, 2, 3), verdict{unfence: ids(3)})
}

func TestBrokenConnectionOnlyShortensTheSession(t *testing.T) {
	w := newWatched(t, 3)
	w.detector.suspectNode(2, w.now)
	w.detector.suspectNode(3, w.now)
	w.pass(w.detector.interval, ids(1), verdict{})
	w.pass(w.detector.suspect, ids(1, 2), verdict{fence: ids(3)})
}

func TestBrokerThatShutDownIsFencedSoonHoweverLongItsSession(t *testing.T) {
	w := newWatched(t, 3)
	w.detector.suspect = time.Minute
	w.do(request{ShutDown: new(w.member(3))})
	w.detector.follow(w.image, w.now)
	w.detector.suspectNode(2, w.now)
	w.detector.suspectNode(3, w.now)
	w.pass(2*w.detector.interval, ids(1), verdict{fence: ids(3)})
}

func TestBrokersThatDiedWithTheControllerAreFencedEarly(t *testing.T) {
	w := newWatched(t, 5)
	w.detector.inherit(succession{predecessor: 2, fate: broken}, w.now)
	w.pass(w.detector.suspect/2, ids(1, 4, 5), verdict{fence: ids(2)})
	w.pass(w.detector.session/2, ids(1, 4, 5), verdict{fence: ids(2, 3)})
}

func TestControllersOwnPauseFencesNobody(t *testing.T) {
	w := newWatched(t, 3)
	w.now = w.now.Add(time.Minute)
	w.pass(w.detector.interval, ids(1), verdict{})
}

func TestControllerThatLosesMostNodesFencesNoneAndYields(t *testing.T) {
	w := newWatched(t, 5)
	w.pass(w.detector.interval, ids(1, 2, 4, 5), verdict{}) // They do not all fall silent in the same tick.
	w.pass(w.detector.session-w.detector.interval, ids(1, 2), verdict{isolated: true})

	w = newWatched(t, 5)
	w.pass(w.detector.session, ids(1, 2, 3), verdict{fence: ids(4, 5)})

	w = newWatched(t, 3) // Its successor hears no more, so they are dead indeed.
	w.detector.inherit(succession{afterIsolation: true}, w.now)
	w.pass(w.detector.session, ids(1), verdict{fence: ids(2, 3)})
}

func TestStandbyJudgesTheController(t *testing.T) {
	timing := timingOf(testConfig(t))
	for _, test := range []struct {
		name         string
		beats        []outcome
		fenced, lost bool
	}{
		{"killed", []outcome{broken, broken, broken}, false, true},
		{"frozen", []outcome{unanswered, unanswered, unanswered}, false, true},
		{"reconnected", []outcome{broken, broken, answered, broken}, false, false},
		{"the standby itself was paused", []outcome{unanswered}, false, false},
		{"the store is down", []outcome{unanswered, unanswered, storeDown, storeDown, unanswered}, false, false},
		{"the standby is fenced", []outcome{unanswered, unanswered, unanswered}, true, false},
	} {
		s := standby{timing: timing}
		for _, beat := range test.beats {
			s.record(beat, time.Hour)
		}
		if (s.fate(test.fenced) != answered) != test.lost {
			t.Errorf("%s: lost is %v", test.name, !test.lost)
		}
	}
}

func TestControllerCutOffFromAWorkingStoreIsReplaced(t *testing.T) {
	s, now := standby{timing: timingOf(testConfig(t))}, time.Unix(1, 0)
	s.record(storeDown, 0)
	s.recordRead(false, now)
	now = now.Add(time.Minute)
	if s.recordRead(true, now); s.stranded(now) {
		t.Fatal("the store's return replaced the controller")
	}
	if !s.stranded(now.Add(time.Minute)) {
		t.Fatal("the controller stays although only it cannot reach the store")
	}
}
