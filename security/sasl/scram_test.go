package sasl

import (
	"strings"
	"testing"
)

func TestSCRAMKeepsLittleForAStranger(t *testing.T) {
	mechanism, long := must(New(t.Context(), "SCRAM-SHA-256", options(t, nil))), strings.Repeat("x", maxNonceAndExtensions)
	for rest, accepted := range map[string]bool{long: true, long + "x": false, "x,e=" + long: false} {
		if _, _, err := mechanism.Begin().Step(t.Context(), now, []byte("n,,n=user,r="+rest)); (err == nil) != accepted {
			t.Errorf("%d bytes after the name: %v", len(rest), err)
		}
	}
}
