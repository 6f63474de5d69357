package controller

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/config"
)

// TestNoElectionLosesCommittedRecords plays random faults against a model of who holds every
// committed record. Nobody else may be in the ISR or ELR.
func TestNoElectionLosesCommittedRecords(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newScenario(t, "", "", "", "").place(ids(1, 2, 3))
		held, committed := map[int32]int64{}, int64(0)
		for step := range 150 {
			p, id := s.partition(), 1+random.Int32N(4)
			fault := random.IntN(12)
			switch {
			case fault == 0:
				s.fence(id)
			case fault <= 2:
				s.unfence(id)
			case fault == 3:
				s.start(id)
			case fault == 4 && (step > 100 || len(without(with(p.ISR, p.ELR...), id)) > 0): // Losing the last copy ends all progress.
				s.fence(id)
				held[id] = 0
				s.start(id, s.onNewDisk, s.withoutLog)
			case fault == 5:
				s.do(request{Health: &health{Member: s.member(id), Stalled: random.IntN(3) == 0, Slow: random.IntN(2) == 0}})
			case fault == 6:
				s.do(move(without(ids(1, 2, 3, 4), id, 1+random.Int32N(4))...))
			case fault == 7:
				s.do(setConfig(config.ScopeTopic, "t", minISRSetting, string('1'+random.Int32N(3))))
			case fault == 8:
				s.newController()
			case p.Leader != none && fault == 9:
				s.setISR(with(without(p.ISR, id), p.Leader)...)
			case p.Leader != none && slices.Contains(p.Replicas, id) && s.image.Brokers[id].MayJoin(p):
				held[id] = held[p.Leader]
				s.setISR(with(p.ISR, id)...)
			}
			for _, broker := range s.image.BrokerIDs() {
				if len(s.machine.inspections()[broker]) > 0 {
					s.do(s.logEnd(broker, 0, held[broker]))
				}
			}
			p = s.partition()
			for _, replica := range with(p.ISR, p.ELR...) {
				if held[replica] < committed {
					t.Fatalf("seed %d step %d: replica %d holds %d of %d in %+v", seed, step, replica, held[replica], committed, p)
				}
			}
			if p.Leader != none && len(p.ISR) >= int(p.MinISR) {
				committed++
				for _, replica := range p.ISR {
					held[replica] = committed
				}
			}
		}
	}
}
