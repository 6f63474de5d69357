package producers

import (
	"maps"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// maxVerifications bounds the producers that one partition is asking coordinators about.
const maxVerifications = 10_000

// abandonedAfterMs is the age at which a verification gives up its place to a new one.
const abandonedAfterMs = 60_000

// Guard proves that no marker arrived between asking the coordinator about a transaction and
// appending its first batch (KIP-890). Without it, a batch could land after the abort that was
// meant to cover it and hold the last stable offset for good. Zero is no guard.
type Guard uint64

// lastGuard is shared so that a guard from a State that was rebuilt never matches a new one.
// Guards are only compared for equality, so their values reach no output.
var lastGuard atomic.Uint64

// Claim is a producer's wish to write to a partition within a transaction.
type Claim struct {
	ProducerID int64
	Epoch      int16
	Sequence   int32
	V2         bool // transactions v2: each transaction has its own epoch and starts at sequence 0
}

type verification struct {
	guard          Guard
	epoch          int16
	v2             bool
	lowestSequence int32
	startedMs      int64
}

// BeginVerification returns the guard to append with once the coordinator has confirmed the claim.
// It returns zero if the transaction is already open here, so that there is nothing to ask.
func (s *State) BeginVerification(c Claim, nowMs int64) (Guard, error) {
	if _, p := s.search(c.ProducerID); p != nil {
		if c.Epoch < p.epoch {
			return 0, staleEpoch(c.ProducerID, c.Epoch, p.epoch)
		}
		if c.Epoch == p.epoch && p.inTransaction() {
			return 0, nil
		}
	}
	v, found := s.verifications[c.ProducerID]
	if !found {
		if len(s.verifications) >= maxVerifications {
			s.expireVerifications(nowMs - abandonedAfterMs)
		}
		if len(s.verifications) >= maxVerifications {
			return 0, protocol.Errorf(kerr.NotEnoughReplicas, "%d transactions already await verification on this partition", maxVerifications)
		}
		if s.verifications == nil {
			s.verifications = map[int64]verification{}
		}
		v.guard = Guard(lastGuard.Add(1))
	}
	if !found || c.Epoch > v.epoch {
		v.epoch, v.v2, v.lowestSequence = c.Epoch, c.V2, c.Sequence
	} else if c.Epoch == v.epoch {
		v.lowestSequence = min(v.lowestSequence, c.Sequence)
	}
	v.startedMs = nowMs
	s.verifications[c.ProducerID] = v
	return v.guard, nil
}

func (s *State) holdsGuard(id int64, guard Guard) bool {
	return guard != 0 && s.verifications[id].guard == guard
}

// revokeGuard runs at each marker. In v2 the next transaction takes the epoch of the marker that
// ended the last, and may be asking before that marker arrives: its guard stays.
func (s *State) revokeGuard(id int64, markerEpoch int16) {
	if v, found := s.verifications[id]; found && (!v.v2 || v.epoch < markerEpoch) {
		delete(s.verifications, id)
	}
}

func (s *State) expireVerifications(beforeMs int64) {
	maps.DeleteFunc(s.verifications, func(_ int64, v verification) bool { return v.startedMs <= beforeMs })
	if len(s.verifications) == 0 {
		s.verifications = nil
	}
}
