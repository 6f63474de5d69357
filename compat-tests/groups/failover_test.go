package groups

import (
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestANewCoordinatorCarriesOnAHandoverWhereTheKilledOneStopped(t *testing.T) {
	t.Parallel()
	g := newGroupOn(t, h.Start(t, h.Options{Nodes: 3}))
	a, b := g.member("a", ""), g.member("b", "")
	a.await(0, 1, 2, 3)
	h.RequireCode(t, nil, g.commit("a", a.epoch, g.topic, 3))
	b.beat()
	h.Until(t, "a revocation", func() bool { return len(a.assignedBy(a.send(nil))) == 2 })

	killed, _ := g.cluster.Coordinator(t, g.id)
	require.NoError(t, g.cluster.Node(killed).Kill())
	_, addr := g.cluster.Coordinator(t, g.id)
	g.conn = h.Connect(t, addr)

	require.Equal(t, []string{g.topic}, g.committedTopics())
	require.Empty(t, b.beat())
	require.Equal(t, []int32{0, 1}, a.beat())
	a.beat()
	require.Equal(t, []int32{2, 3}, b.beat())
}
