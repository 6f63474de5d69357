package controller

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func (s *scenario) setSlow(id int32, slow bool) {
	s.do(request{Health: &health{Member: s.member(id), Slow: slow}})
}

func TestSlowDiskGivesUpLeadershipAndISRPlaces(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	before := s.image
	s.setSlow(1, true)
	s.expect("leader=2 isr=2,3")
	if got := explainChanges(before, s.image, nil).order; !slices.Equal(got, []change{{leaderElected, causeStalled, 1}, {leftISR, causeStalled, 1}}) {
		t.Fatalf("the changes are explained as %v", got)
	}
	s.refuse(s.proposal(1, 2, 3), kerr.IneligibleReplica)
	s.setSlow(1, false)
	s.setISR(1, 2, 3)
}

func TestSlowDisksNeverStopWrites(t *testing.T) {
	s := threeBrokers(t).place(ids(1, 2, 3))
	for id := range int32(3) {
		s.setSlow(id+1, true)
	}
	s.expect("leader=2 isr=2,3")
	s.fence(3)
	s.setISR(2, 1)
	s.expect("leader=2 isr=1,2")

	s.unfence(3)
	s.setSlow(1, false)
	s.setSlow(3, false)
	s.setISR(2, 1, 3)
	s.expect("leader=1 isr=1,3")
}
