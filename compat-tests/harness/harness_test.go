package harness_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestBatchesSurviveEveryCodec(t *testing.T) {
	for codec, name := range h.Codecs {
		batches := h.SplitBatches(t, h.Values("a", "b").Compressed(codec).Bytes())
		require.Len(t, batches, 1)
		require.Equal(t, name, batches[0].Codec())
		records, err := batches[0].Decode()
		require.NoError(t, err)
		require.Equal(t, "b", string(records[1].Value))
	}
}

func TestWipedNodeForgetsItsTopics(t *testing.T) {
	c := h.Start(t, h.Options{})
	c.CreateTopic(t, 1)
	node := c.Nodes[0]
	require.NoError(t, node.Restart())
	require.Len(t, h.Do(t, h.Connect(t, node.Addr), 12, kmsg.NewPtrMetadataRequest()).Topics, 1)

	require.NoError(t, node.Kill())
	require.NoError(t, node.Wipe())
	require.NoError(t, node.Start())
	require.Empty(t, h.Do(t, h.Connect(t, node.Addr), 12, kmsg.NewPtrMetadataRequest()).Topics)
}
