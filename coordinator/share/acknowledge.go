package share

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// The verdicts that an acknowledgement can carry. A gap says that the offset holds no record.
const (
	Gap int8 = iota
	Accept
	Release
	Reject
	Renew
)

type acknowledgement = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch

// terms are what a change to a window needs to know of its surroundings.
type terms struct {
	*config.Group
	now     time.Time
	version uint64 // that the change will have
	closing bool   // the change comes with the request that closes the member's session
}

// checkForm checks what can be known without a window.
func checkForm(acks []acknowledgement, mayRenew bool) error {
	previous := int64(-1)
	for _, a := range acks {
		var fault string
		switch types := a.AcknowledgeTypes; {
		case a.FirstOffset > a.LastOffset || a.FirstOffset < previous:
			fault = "is out of order"
		case len(types) != 1 && (len(types) == 0 || a.LastOffset-a.FirstOffset != int64(len(types)-1)):
			fault = "must have one type, or one for each offset"
		case slices.Min(types) < Gap || slices.Max(types) > Renew:
			fault = "has an unknown type"
		case slices.Max(types) == Renew && !mayRenew:
			fault = "renews a lock, but the request is not marked as a renewal"
		default:
			previous = a.LastOffset
			continue
		}
		return protocol.Errorf(kerr.InvalidRequest, "the acknowledgement of offsets %d to %d %s", a.FirstOffset, a.LastOffset, fault)
	}
	return nil
}

// acknowledge applies all of a member's well-formed acknowledgements, or none. As in Kafka, it passes over offsets
// below the start: they are settled, and it is no longer known by whom.
func (w *window) acknowledge(member string, acks []acknowledgement, t terms) error {
	stretches, verdicts := make([]stretch, 0, 8), make([]int8, 0, 8)
	for _, a := range acks {
		if a.LastOffset < w.start {
			continue
		}
		if err := w.checkHolder(member, max(a.FirstOffset, w.start), a.LastOffset); err != nil {
			return err
		}
		if n := len(stretches); n > 0 && a.FirstOffset < stretches[n-1].next {
			return protocol.Errorf(kerr.InvalidRecordState, "offset %d is acknowledged twice", a.FirstOffset)
		}
		for i, verdict := range a.AcknowledgeTypes {
			if i == 0 || verdict != a.AcknowledgeTypes[i-1] {
				stretches, verdicts = append(stretches, stretch{first: a.FirstOffset + int64(i)}), append(verdicts, verdict)
			}
			stretches[len(stretches)-1].next = a.FirstOffset + int64(i) + 1
		}
		stretches[len(stretches)-1].next = a.LastOffset + 1
	}
	if !t.ShareRenewAcknowledgeEnable && slices.Contains(verdicts, Renew) {
		return protocol.Errorf(kerr.InvalidRecordState, "the group's share.renew.acknowledge.enable is false")
	}
	w.edit(stretches, func(s *status, i int) {
		switch verdicts[i] {
		case Release:
			s.release(t)
		case Reject:
			s.giveUp(rejected, t)
		case Renew:
			s.expires = t.now.Add(t.ShareRecordLockDuration)
		default:
			*s = status{state: settled}
		}
	})
	return nil
}

func (w *window) checkHolder(member string, first, last int64) error {
	switch {
	case len(w.runs) == 0:
		return protocol.Errorf(kerr.InvalidRecordState, "offset %d has not been delivered", first)
	case last >= w.end:
		return protocol.Errorf(kerr.InvalidRequest, "offset %d has not been delivered", last)
	}
	for _, r := range w.from(first) {
		if r.first > last {
			break
		}
		if r.member != member {
			return protocol.Errorf(kerr.InvalidRecordState, "the member does not hold offset %d; its lock may have expired", max(first, r.first))
		}
	}
	return nil
}

// release excuses a member that closes, since it returns what it fetched ahead and never looked at. One that a
// record has crashed may close too, so a record has only as many excuses as the limit.
func (s *status) release(t terms) {
	if t.closing && int(s.excused) < t.ShareDeliveryCountLimit {
		s.excused++
	}
	if s.failures() >= t.ShareDeliveryCountLimit {
		s.giveUp(exhausted, t)
	} else {
		s.state, s.member, s.expires = available, "", time.Time{}
	}
}

func (s *status) giveUp(why state, t terms) {
	if t.DeadLetterTopic == "" {
		*s = status{state: settled}
	} else {
		*s = status{state: why, count: s.count, version: t.version}
	}
}

// releaseIf ends the locks that match, and reports whether there were any.
func (w *window) releaseIf(matches func(*status) bool, t terms) (released bool) {
	w.editAll(func(s *status) {
		if s.state == acquired && matches(s) {
			s.release(t)
			released = true
		}
	})
	return released
}
