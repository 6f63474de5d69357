package share

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
)

const (
	testLocks = 20
	testLimit = 5
)

// table is a window over a log of batches, with a clock.
type table struct {
	window
	terms
	log []batch
}

func newTable(log ...batch) *table {
	return &table{log: log, terms: terms{now: time.Unix(1, 0), Group: &config.Group{
		ShareRecordLockDuration: time.Second, ShareDeliveryCountLimit: testLimit, ShareRenewAcknowledgeEnable: true,
	}}}
}

func holding(first, next int64) batch { return batch{stretch: stretch{first, next}} }

func (t *table) fetch(member string, want appetite) []run {
	p, ok := t.plan(want, t.log[len(t.log)-1].next, testLocks, testLimit)
	if !ok {
		return nil
	}
	from := slices.IndexFunc(t.log, func(b batch) bool { return b.next > p.first })
	read := t.log[from : slices.IndexFunc(t.log, func(b batch) bool { return b.next >= p.next })+1]
	t.absorb(p, read, read[len(read)-1].next)
	picks, _ := t.choose(p.appetite, read[len(read)-1].next, testLimit, nil)
	t.reserve(picks)
	t.lock(picks, member, t.now.Add(t.ShareRecordLockDuration))
	return picks
}

func (t *table) judge(member string, first, last int64, verdicts ...int8) error {
	acks := []acknowledgement{{FirstOffset: first, LastOffset: last, AcknowledgeTypes: verdicts}}
	if err := checkForm(acks, true); err != nil {
		return err
	}
	return t.acknowledge(member, acks, t.terms)
}

func (t *table) advance(by time.Duration) {
	t.now = t.now.Add(by)
	t.releaseIf(func(s *status) bool { return !s.expires.After(t.now) }, t.terms)
}

func show(picks []run) string {
	var shown []string
	for _, p := range picks {
		shown = append(shown, fmt.Sprintf("%d-%d#%d", p.first, p.next-1, p.count+1))
	}
	return strings.Join(shown, " ")
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

var plenty = appetite{records: 500, unitSize: 500}

func TestAFailingRecordEndsUpAlone(t *testing.T) {
	w := newTable(holding(0, 8))
	for _, expected := range []string{"0-7#1", "0-7#2", "0-7#3", "0-3#4", "0-0#5"} {
		want(t, show(w.fetch("a", plenty)), expected)
		w.advance(time.Second)
	}
	want(t, w.start, 1)
}

func TestClosingMembersAreExcusedAsOftenAsTheLimit(t *testing.T) {
	for name, closes := range map[string]func(delivery int) bool{
		"always": func(int) bool { return true },
		"first":  func(delivery int) bool { return delivery <= testLimit },
		"late":   func(delivery int) bool { return delivery >= testLimit },
	} {
		t.Run(name, func(t *testing.T) {
			w := newTable(holding(0, 1))
			for delivery := 1; delivery <= 2*testLimit; delivery++ {
				want(t, show(w.fetch("a", plenty)), fmt.Sprint("0-0#", delivery))
				w.closing = closes(delivery)
				want(t, w.judge("a", 0, 0, Release), nil)
			}
			want(t, w.start, 1)
		})
	}
}

func TestRenewalMovesOnlyItsOwnLock(t *testing.T) {
	w := newTable(holding(0, 3))
	w.fetch("a", plenty)
	w.advance(900 * time.Millisecond)
	want(t, w.judge("a", 1, 1, Renew), nil)
	w.advance(100 * time.Millisecond)
	want(t, show(w.fetch("b", plenty)), "0-0#2 2-2#2")
	want(t, w.judge("a", 1, 1, Accept), nil)
}

func TestAbortedAndCompactedRecordsAreNeverHandedOut(t *testing.T) {
	w := newTable(holding(1<<40, 1<<40+2), batch{stretch: stretch{1<<40 + 2, 1<<40 + 4}, aborted: true}, holding(1<<40+6, 1<<40+7))
	want(t, show(w.fetch("a", plenty)), fmt.Sprintf("%d-%d#1", 1<<40, 1<<40+1))
	want(t, show(w.fetch("a", plenty)), fmt.Sprintf("%[1]d-%[1]d#1", 1<<40+6))
}

func TestAHugeBatchEntersInParts(t *testing.T) {
	w := newTable(holding(0, 10*maxAdmitted))
	want(t, show(w.fetch("a", plenty)), fmt.Sprintf("0-%d#1", maxAdmitted-1))
	want(t, w.judge("a", 0, maxAdmitted-1, Accept), nil)
	want(t, w.fetch("a", plenty)[0].first, maxAdmitted)
}

func TestTheLogsStartPassesOnlyWhatNobodyHolds(t *testing.T) {
	w := newTable(holding(0, 4), holding(4, 12))
	w.fetch("a", appetite{records: 2, exact: true})
	w.skipBelow(6)
	want(t, w.judge("a", 0, 1, Accept), nil)
	want(t, show(w.fetch("a", plenty)), "6-11#1")
}

func TestADeadLetterHoldsTheStart(t *testing.T) {
	w := newTable(holding(0, 2))
	w.DeadLetterTopic = "dlq.t"
	w.fetch("a", plenty)
	want(t, w.judge("a", 0, 1, Reject, Accept), nil)
	want(t, w.start, 0)
	want(t, show(w.fetch("a", plenty)), "")
}

// modelled is one offset, as the window should see it.
type modelled struct {
	holder  string
	expires time.Time
	count   int16
	settled bool
}

func (m *modelled) release() { m.holder, m.settled = "", m.count >= testLimit }

// FuzzWindow takes five bytes for each step, and holds the window to a model that has one entry for each offset.
func FuzzWindow(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 50 {
		steps := make([]byte, 1500)
		_, _ = random.Read(steps) // It cannot fail.
		f.Add(steps)
	}
	f.Fuzz(func(t *testing.T, steps []byte) {
		w, model := newTable(), make([]modelled, 300)
		for first := int64(0); first < int64(len(model)); first += 6 {
			w.log = append(w.log, holding(first, first+6))
		}
		for ; len(steps) >= 5; steps = steps[5:] {
			member := string(rune('a' + steps[1]%2))
			switch steps[0] % 8 {
			case 0:
				w.advance(time.Duration(steps[2]) * 3 * time.Millisecond)
				for i := range model {
					if m := &model[i]; m.holder != "" && !m.expires.After(w.now) {
						m.release()
					}
				}
			case 1, 2:
				fetchLikeModel(t, w, model, member, appetite{records: 1 + int(steps[2]%12), unitSize: int(steps[3] % 12), exact: steps[4]%2 == 0})
			default:
				first := max(w.start+int64(steps[2]%12)-2, 0)
				verdicts := []int8{int8(steps[4] % 5), int8(steps[4] / 5 % 5), int8(steps[4] / 25 % 5)}
				judgeLikeModel(t, w, model, member, first, verdicts[:1+steps[3]%3])
			}
			compareWithModel(t, &w.window, model)
		}
	})
}

func fetchLikeModel(t *testing.T, w *table, model []modelled, member string, asked appetite) {
	got := 0
	for _, p := range w.fetch(member, asked) {
		for offset := p.first; offset < p.next; offset++ {
			want(t, model[offset], modelled{count: p.count, expires: model[offset].expires})
			model[offset], got = modelled{holder: member, count: p.count + 1, expires: w.now.Add(time.Second)}, got+1
		}
	}
	want(t, asked.exact && got > asked.records, false)
	want(t, got == 0 && (w.has(available) || w.end-w.start < testLocks && w.end < int64(len(model))), false)
}

func judgeLikeModel(t *testing.T, w *table, model []modelled, member string, first int64, verdicts []int8) {
	start, legal := w.start, true
	for offset := max(first, start); offset < first+int64(len(verdicts)); offset++ {
		legal = legal && offset < int64(len(model)) && model[offset].holder == member
	}
	err := w.judge(member, first, first+int64(len(verdicts))-1, verdicts...)
	want(t, err == nil, legal)
	want(t, err == nil || errors.Is(err, kerr.InvalidRecordState) || errors.Is(err, kerr.InvalidRequest), true)
	for offset := max(first, start); legal && offset < first+int64(len(verdicts)); offset++ {
		switch m := &model[offset]; verdicts[offset-first] {
		case Release:
			m.release()
		case Renew:
			m.expires = w.now.Add(time.Second)
		default:
			m.holder, m.settled = "", true
		}
	}
}

func compareWithModel(t *testing.T, w *window, model []modelled) {
	want(t, slices.ContainsFunc(model[:w.start], func(m modelled) bool { return !m.settled }), false)
	want(t, w.end-w.start < testLocks+6, true)
	next := w.start
	for i, r := range w.runs {
		want(t, r.first == next && r.first < r.next && (i > 0 && r.status != w.runs[i-1].status || i == 0 && r.state != settled), true)
		for ; next < r.next; next++ {
			want(t, fmt.Sprint(r.member, r.state == settled), fmt.Sprint(model[next].holder, model[next].settled))
		}
	}
	want(t, next, w.end)
}
