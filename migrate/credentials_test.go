package migrate

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/weirmq/weir/security"
)

func TestCredentialsAreSealedAndFollowEveryChangeOfTheSecret(t *testing.T) {
	sealer := func(list string) *security.Sealer { return security.NewSealer(strings.Fields(list)) }
	stored := &source{Servers: "kafka:9092", Properties: map[string]string{"sasl.jaas.config": "hunter2"}}
	for _, step := range []struct {
		secret           string
		reseals, visible bool
	}{
		{"", false, true}, {"none old", false, true}, {"old none", true, false}, {"old", false, false},
		{"old new", false, false}, {"new old", true, false}, {"new", false, false}, {"none new", true, true}, {"new", true, false},
	} {
		open, current, err := stored.opened(sealer(step.secret))
		if err != nil || open.Properties["sasl.jaas.config"] != "hunter2" || current == step.reseals {
			t.Fatalf("with %q: %+v, current %v, %v", step.secret, open, current, err)
		}
		if !current {
			stored, err = open, open.seal(sealer(step.secret))
		}
		record, _ := json.Marshal(stored) // Strings and bytes cannot fail.
		if visible := bytes.Contains(append(record, stored.Sealed...), []byte("hunter2")); err != nil || visible != step.visible {
			t.Fatalf("with %q the record is %s: %v", step.secret, record, err)
		}
	}
	if _, _, err := stored.opened(sealer("old")); !errors.Is(err, security.ErrOtherSecret) {
		t.Fatalf("another secret gave %v", err)
	}
	stored.Servers = "elsewhere:9092"
	if _, _, err := stored.opened(sealer("new")); err == nil {
		t.Fatal("they open for other servers")
	}
}
