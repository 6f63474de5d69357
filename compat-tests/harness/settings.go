package harness

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// StandardAuthorizer is the authorizer.class.name that turns ACLs on.
const StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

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

// SplitSetting reads "key=value", or "key" for a null value.
func SplitSetting(setting string) (key string, value *string) {
	if key, text, ok := strings.Cut(setting, "="); ok {
		return key, &text
	}
	return setting, nil
}

// Configs gives settings the form that kadm takes. Of two with one key, the later holds.
func Configs(settings ...string) map[string]*string {
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value := SplitSetting(setting)
		configs[key] = value
	}
	return configs
}
