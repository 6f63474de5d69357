// Package wire checks single requests at exact versions: the corners that clients depend on and
// that their own tests seldom reach.
package wire

import (
	"testing"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// shared marks a test as parallel and returns the cluster that it shares with the others.
func shared(t *testing.T) *h.Cluster {
	t.Parallel()
	return h.Shared(t, 1)
}

// own marks a test as parallel and gives it a node to configure and restart.
func own(t *testing.T, props h.Props) *h.Cluster {
	t.Parallel()
	return h.Start(t, h.Options{Props: props})
}
