package settings

import (
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// answered reports whether a new connection gets a reply soon. Kafka leaves one that is over
// max.connections waiting, and closes one that is over its address's limit.
func answered(t *testing.T, addr string) bool {
	conn := h.Connect(t, addr)
	conn.Timeout = 500 * time.Millisecond
	_, err := conn.RoundTrip(&kmsg.ApiVersionsRequest{})
	require.NoError(t, conn.Close())
	return err == nil
}

func TestListenersAndTheirLimits(t *testing.T) {
	c := h.Start(t, h.Options{NoStart: true})
	node := c.Node(1)
	outside := h.ReserveAddr(t)
	node.Props["listeners"] = fmt.Sprintf("OUTSIDE://%s,INSIDE://%s,QUORUM://%s", outside, node.Addr, node.ControllerAddr)
	node.Props["advertised.listeners"] = "OUTSIDE://localhost:1,INSIDE://" + node.Addr
	node.Props["listener.security.protocol.map"] = "OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,QUORUM:PLAINTEXT"
	node.Props["inter.broker.listener.name"], node.Props["controller.listener.names"] = "INSIDE", "QUORUM"
	require.NoError(t, c.Start())
	b := broker{Cluster: c}.in(t)

	b.run("each listener advertises its own address", func(b broker) {
		for addr, want := range map[string]string{outside: "localhost:1", node.Addr: node.Addr} {
			listed := h.Do(b.t, h.Connect(b.t, addr), 12, &kmsg.MetadataRequest{}).Brokers[0]
			require.Equal(b.t, want, fmt.Sprint(listed.Host, ":", listed.Port))
		}
	})
	// Two connections are open at each probe: the one that changes the settings, and one outside.
	for _, limit := range []struct {
		settings        string
		outside, inside bool
	}{
		{"max.connections=2", false, true},
		{"max.connections.per.ip=1", false, false},
		{"max.connections.per.ip=1 max.connections.per.ip.overrides=localhost:100", true, true},
		{"max.connections.per.ip.overrides=127.0.0.2:100,127.0.0.1:1", false, false},
	} {
		t.Run(limit.settings, func(t *testing.T) {
			broker{c, t, b.conn}.setDefaults(limit.settings)
			h.Until(t, "the limit to apply", func() bool {
				second := h.Connect(t, outside)
				applies := answered(t, outside) == limit.outside && answered(t, node.Addr) == limit.inside
				require.NoError(t, second.Close())
				return applies
			})
		})
		h.Until(t, "the limit to end", func() bool { return answered(t, outside) })
	}
	b.run("connections over the rate wait their turn", func(b broker) {
		b.set(everyBroker, "max.connection.creation.rate=1")
		var conn *h.Conn
		request := &kmsg.ApiVersionsRequest{}
		for attempt, waiting := 0, false; !waiting; attempt++ {
			require.Less(b.t, attempt, 100, "no connection had to wait")
			conn = h.Connect(b.t, outside)
			conn.Timeout = 500 * time.Millisecond
			_, err := conn.RoundTrip(request)
			waiting = os.IsTimeout(err)
		}
		conn.Timeout = h.Patience
		_, err := conn.ReadFrame()
		require.NoError(b.t, err)
	})
}

func TestIdleConnectionIsClosed(t *testing.T) {
	_, err := start(t, "connections.max.idle.ms=500").conn.ReadFrame()
	require.ErrorIs(t, err, io.EOF)
}
