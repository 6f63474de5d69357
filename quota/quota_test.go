package quota

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

var start = time.Unix(1e9, 0)

type rig struct {
	*Table
	t     *testing.T
	image *metadata.Image
}

func newRig(t *testing.T) *rig {
	settings := config.Access{QuotaWindows: 11, QuotaWindow: time.Second, ControllerQuotaWindows: 11, ControllerQuotaWindow: time.Second}
	return &rig{NewTable(settings), t, metadata.Empty()}
}

// set takes an entity as "user=a client-id", where no name is the default. A rate of 0 removes the quota.
func (r *rig) set(entity string, kind Kind, rate float64) {
	r.t.Helper()
	var components []Component
	for part := range strings.FieldsSeq(entity) {
		entityType, name, named := strings.Cut(part, "=")
		if components = append(components, Component{Type: entityType}); named {
			components[len(components)-1].Name = &name
		}
	}
	ops := []Op{{Key: kind.String(), Value: rate, Remove: rate == 0}}
	e, err := ParseEntity(components)
	r.check(err)
	r.check(e.Check(ops))
	change, err := e.Alter(r.image, ops)
	r.check(err)
	draft := r.image.Edit()
	draft.SetRecord(change.Kind, change.Name, change.New)
	r.image = draft.Done()
	r.check(r.SetImage(r.image))
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) limit(user, clientID string, kind Kind) *Limit {
	limits := r.For(user, clientID)
	return &limits[kind]
}

func (r *rig) expect(what string, got, want time.Duration) {
	r.t.Helper()
	if got != want {
		r.t.Errorf("%s: waits %v, want %v", what, got, want)
	}
}

func TestTheMostSpecificEntityWinsAndSaysWhoShares(t *testing.T) {
	r := newRig(t)
	levels := []struct {
		entity                   string
		otherUser, otherClientID bool // share with user a's client c
	}{
		{"user=a client-id=c", false, false}, {"user=a client-id", false, false}, {"user=a", false, true},
		{"user client-id=c", false, false}, {"user client-id", false, false}, {"user", false, true},
		{"client-id=c", true, false}, {"client-id", true, false},
	}
	for i, level := range levels {
		r.set(level.entity, Produce, float64(i+1))
	}
	r.set("client-id", Fetch, 99)
	for i, level := range levels {
		own := r.limit("a", "c", Produce)
		if own.rate != float64(i+1) || r.limit("a", "c", Fetch).rate != 99 || r.limit("a", "c", Mutations).IsSet() {
			t.Errorf("%s does not win, or hides another kind", level.entity)
		}
		if (r.limit("b", "c", Produce).key == own.key) != level.otherUser || (r.limit("a", "d", Produce).key == own.key) != level.otherClientID {
			t.Errorf("%s is shared by the wrong clients", level.entity)
		}
		r.set(level.entity, Produce, 0)
	}
	if !r.limit("a", "", Fetch).IsSet() {
		t.Error("an empty client ID escapes the default")
	}
	if r.set("client-id", Fetch, 0); r.InUse() || r.image.RecordCount(string(records)) != 0 {
		t.Error("something is left after the last quota was removed")
	}
}

func TestUseBeyondABurstIsPaidOffAtTheRate(t *testing.T) {
	r := newRig(t)
	r.set("user", Produce, 100)
	l := r.limit("a", "c", Produce)
	r.expect("a burst", l.Charge(1000, start), 0)
	r.expect("more", l.Charge(250, start), 2500*time.Millisecond)
	r.expect("another user", r.limit("b", "c", Produce).Delay(start), 0)
	r.expect("a second later", l.Delay(start.Add(time.Second)), 1500*time.Millisecond)
	r.expect("after a long rest", l.Charge(1100, start.Add(time.Hour)), time.Second)
	r.expect("taken back", l.Charge(-100, start.Add(time.Hour)), 0)

	now, sent := start.Add(2*time.Hour), 0.0
	for end := now.Add(1000 * time.Second); now.Before(end); sent += 70 {
		now = now.Add(l.Charge(70, now))
	}
	if math.Abs(sent-101_000) > 70 {
		t.Errorf("an obedient client sent %v in 1000 seconds", sent)
	}
	l.Charge(1e6, now)
	r.set("user", Produce, 200)
	r.expect("after the quota changed", r.limit("a", "c", Produce).Delay(now), 0)
}

func TestTakeChargesOnlyWhatPasses(t *testing.T) {
	r := newRig(t)
	r.set("user", Fetch, 100)
	l := r.limit("a", "c", Fetch)
	r.expect("what fits", l.Take(600, start), 0)
	r.expect("what does not", l.Take(600, start), 2*time.Second)
	r.expect("after that wait", l.Take(600, start.Add(2*time.Second)), 0)
	r.expect("more than a burst", l.Take(5000, start.Add(2*time.Second)), 10*time.Second)
	r.expect("after that wait", l.Take(5000, start.Add(12*time.Second)), 0)
	r.expect("its debt", l.Delay(start.Add(12*time.Second)), 40*time.Second)
}

func TestDelaysAreBounded(t *testing.T) {
	r := newRig(t)
	r.set("user", RequestTime, 1)
	r.set("user", Mutations, math.SmallestNonzeroFloat64)
	r.set("ip", Connections, 2)
	r.set("ip=::ffff:10.0.0.1", Connections, 1)
	r.expect("a tenth of a second of work", r.limit("a", "c", RequestTime).Charge(1e8, start), 0)
	r.expect("an hour of work", r.limit("a", "c", RequestTime).Charge(float64(time.Hour), start), time.Second)
	r.expect("nothing at a tiny rate", r.limit("a", "c", Mutations).Delay(start), 0)
	for range 1000 {
		r.limit("a", "c", Mutations).Charge(math.MaxInt32, start)
	}
	r.expect("much at a tiny rate", r.limit("a", "c", Mutations).Delay(start), longest)
	for address, want := range map[string]time.Duration{"10.0.0.1": time.Second, "10.0.0.2": 0, "10.0.0.3": 0} {
		l := r.ForAddress(netip.MustParseAddr(address))
		r.expect("the first connection of "+address, l.Take(1, start), 0)
		r.expect("the second connection of "+address, l.Take(1, start), want)
	}
}

func TestInventedClientIDsTakeBoundedMemoryAndStayLimited(t *testing.T) {
	r := newRig(t)
	r.set("client-id", Produce, 100)
	var last time.Duration
	for i := range maxMeters + 11 {
		last = r.limit("a", fmt.Sprint(i), Produce).Charge(100, start)
	}
	r.expect("the newcomers together", last, time.Second)
	if len(r.meters.paidOff) != maxMeters {
		t.Errorf("%d meters", len(r.meters.paidOff))
	}
	if r.limit("a", "late", Produce).Charge(1, start.Add(time.Minute)); len(r.meters.paidOff) != 1 {
		t.Errorf("%d meters are kept after their debts were paid", len(r.meters.paidOff))
	}
}
