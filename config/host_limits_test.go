package config

import (
	"fmt"
	"testing"
)

func TestConnectionOverridesNameHostsAndAddresses(t *testing.T) {
	b := broker(t, "max.connections.per.ip.overrides=app:100,127.0.0.1:0,::1:7,[::2]:8")
	equal(t, "the limits", fmt.Sprint(b.MaxConnectionsPerIPOverrides), "[{app 100} {127.0.0.1 0} {::1 7} {::2 8}]")
	for _, bad := range []string{"app", "5", ":5", "app:", "app:-1", "app:many", "app:2147483648", ""} {
		if _, err := FromMap(map[string]string{"max.connections.per.ip": "0", "max.connections.per.ip.overrides": bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
