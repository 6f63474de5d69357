package harness

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// TopicSetting returns the value that some broker reports for a topic's setting, or "" if it knows neither.
func (c *Cluster) TopicSetting(t testing.TB, topic, name string) string {
	t.Helper()
	described, err := c.Admin(t).DescribeTopicConfigs(Context(t), topic)
	require.NoError(t, err)
	settings := described[0].Configs
	if i := slices.IndexFunc(settings, func(s kadm.Config) bool { return s.Key == name }); i >= 0 {
		return settings[i].MaybeValue()
	}
	return ""
}
