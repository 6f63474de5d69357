// Package configs tests topic creation and deletion, the configuration APIs and the server command.
package configs

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	topicKind  = kmsg.ConfigResourceTypeTopic
	brokerKind = kmsg.ConfigResourceTypeBroker
	loggerKind = kmsg.ConfigResourceTypeBrokerLogger
	groupKind  = kmsg.ConfigResourceTypeGroupConfig

	opSet      = kmsg.IncrementalAlterConfigOpSet
	opDelete   = kmsg.IncrementalAlterConfigOpDelete
	opAppend   = kmsg.IncrementalAlterConfigOpAppend
	opSubtract = kmsg.IncrementalAlterConfigOpSubtract
)

// admin sends requests over one connection.
type admin struct {
	t    *testing.T
	conn *harness.Conn
}

func connect(t *testing.T, c *harness.Cluster) admin {
	return admin{t, harness.Connect(t, c.Addrs()[0])}
}

func (a admin) increment(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, settings ...string) int16 {
	a.t.Helper()
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, setting := range settings {
		key, value := harness.SplitSetting(setting)
		r.Configs = append(r.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: op, Value: value})
	}
	return harness.Do(a.t, a.conn, 1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{r}}).Resources[0].ErrorCode
}

func (a admin) describe(version int16, kind kmsg.ConfigResourceType, name string, keys []string) kmsg.DescribeConfigsResponseResource {
	a.t.Helper()
	return harness.Do(a.t, a.conn, version, &kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
	}).Resources[0]
}

// shows waits until a setting is described with this value and source. Kafka applies changes after it answers.
func (a admin) shows(kind kmsg.ConfigResourceType, name, setting string, source kmsg.ConfigSource) {
	a.t.Helper()
	key, want := harness.SplitSetting(setting)
	harness.Eventually(a.t, setting, func() error {
		found := a.describe(4, kind, name, []string{key}).Configs
		if len(found) != 1 || found[0].Value == nil {
			return fmt.Errorf("described as %+v", found)
		}
		if *found[0].Value != *want || found[0].Source != source {
			return fmt.Errorf("it is %s from %s", *found[0].Value, found[0].Source)
		}
		return nil
	})
}
