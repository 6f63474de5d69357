package controller

import "testing"

// allStopUnsynced leaves 1 and 2 as the last eligible replicas, and 3 outside the ISR.
func allStopUnsynced(t *testing.T) *scenario {
	s := onTwoDirs(t).place(ids(3, 1, 2), "min.insync.replicas=2")
	s.fence(3)
	s.fence(1, 2)
	s.start(1, lostUnsynced)
	s.start(2, lostUnsynced)
	s.expect("leader=-1 isr= elr=")
	return s
}

func TestReplicaThatWasNotEligibleLeadsOnlyIfItHoldsWhatTheEligibleOnesDo(t *testing.T) {
	for name, c := range map[string]struct {
		epoch          int32
		end, committed int64
		want           string
	}{
		"a deposed leader's own batches":        {3, 42, 35, "leader=2"},
		"more of the same epoch":                {2, 42, 0, "leader=3"},
		"less of the same epoch":                {2, 38, 38, "leader=2"},
		"a later epoch that the others lost":    {3, 42, 39, "leader=3"},
		"an earlier epoch, however far it goes": {1, 50, 30, "leader=2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := allStopUnsynced(t)
			s.newController()
			s.start(3, lostUnsynced)
			report := s.logEnd(3, c.epoch, c.end)
			report.LogEnds.Ends[0].Committed = c.committed
			s.do(report)
			s.do(s.logEnd(1, 2, 37))
			s.do(s.logEnd(2, 2, 39))
			s.expect(c.want)
			if last := s.partition().LastEligible; len(last) > 0 {
				t.Errorf("%v are still the last eligible replicas after the election", last)
			}
		})
	}
}

func TestRedirectedMoveKeepsANewReplicaThatWasAmongTheLastEligible(t *testing.T) {
	s := onTwoDirs(t)
	s.start(4)
	s.place(ids(1), "min.insync.replicas=1")
	s.do(move(2, 3))
	s.setISR(1, 2)
	s.fence(1)
	s.start(2, lostUnsynced)
	s.do(move(4))
	s.expect("leader=-1 removing=2,1")
}
