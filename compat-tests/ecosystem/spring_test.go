package ecosystem

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func orders(args ...string) *exec.Cmd {
	jars := h.Jars{"org.springframework.kafka:spring-kafka:4.2.0"}
	return jars.Java(func() (string, error) { return jars.Compile("spring/Orders.java") }, append([]string{"Orders"}, args...)...)
}

func TestSpringDeclaresTopicsAndDeadLettersInTransactions(t *testing.T) {
	h.FullOnly(t)
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		t.Run("spring", func(t *testing.T) {
			c := h.Shared(t, nodes)
			// The application wants more partitions and another retention, and a dead-letter topic that does not exist.
			topic := c.CreateTopic(t, 1, "retention.ms=100000000")
			want := "cluster " + *c.Metadata(t).ClusterID + "\nhandled first\nhandled last\ndead poison\n"
			require.Equal(t, want, h.Run(t, orders(c.Bootstrap(), topic)))

			require.Len(t, c.Metadata(t, topic).Topics[0].Partitions, 3)
			require.Equal(t, "200000000", c.TopicSetting(t, topic, "retention.ms"))
			require.Equal(t, "compact,delete", c.TopicSetting(t, topic+"-dlt", "cleanup.policy"))
			h.Until(t, "the listener's offset to pass the last order", func() bool {
				offsets, err := c.Admin(t).FetchOffsets(h.Context(t), topic)
				return err == nil && offsets[topic][0].At >= 3
			})
		})
	})
}
