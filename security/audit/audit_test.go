package audit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
)

func TestDenialsAreBoundedAndTheRestCounted(t *testing.T) {
	core, entries := observer.New(zap.InfoLevel)
	log := New(zap.New(core), time.Now)
	deny := func(user, topic string) {
		log.Denied(Request{Subject: acl.Subject{Principal: security.User(user)}}, acl.Read, acl.Topic(topic))
	}
	expect := func(what string, want int) []observer.LoggedEntry {
		t.Helper()
		written := entries.TakeAll()
		if len(written) != want {
			t.Fatalf("%s: %d entries, want %d", what, len(written), want)
		}
		return written
	}
	for range 50 {
		deny("stubborn", strings.Repeat("x", 1<<20))
	}
	if name := expect("one denial repeated", 1)[0].ContextMap()["name"].(string); len(name) != maxTextBytes {
		t.Errorf("a name of %d bytes was written", len(name))
	}
	for i := range 5000 {
		deny("noisy", fmt.Sprint(i))
	}
	expect("one principal's many denials", maxDenialsPerHolder)
	deny("quiet", "t")
	expect("a denial after another's flood", 1)
	for i := range 5000 {
		deny(fmt.Sprint(i), "t")
	}
	room := maxDenials - maxDenialsPerHolder - 2
	expect("many principals", room)
	log.Changed(Request{})
	expect("a change during a flood", 1)

	log.EndPeriod()
	var counts []string
	for _, entry := range expect("the counts", 3) {
		counts = append(counts, fmt.Sprint(entry.ContextMap()["principal"], " ", entry.ContextMap()["count"]))
	}
	if got, want := strings.Join(counts, ", "), fmt.Sprint("User:noisy 4900, User:stubborn 49, others ", 5000-room); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	deny("noisy", "0")
	expect("the next period", 1)
}
