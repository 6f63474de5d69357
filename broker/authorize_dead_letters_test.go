package broker

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security/acl"
)

func TestDeadLettersGoOnlyWhereWhoeverSendsThemMayWrite(t *testing.T) {
	t.Parallel()
	n := startNode(t, map[string]string{"authorizer.class.name": "StandardAuthorizer"})
	w := n.connect()
	set := func(name, value string, want error) {
		t.Helper()
		resp := w.ask(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "workers",
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}}}).(*kmsg.IncrementalAlterConfigsResponse)
		if got := kerr.ErrorForCode(resp.Resources[0].ErrorCode); !errors.Is(got, want) {
			t.Errorf("%s=%s: got %v, want %v", name, value, got, want)
		}
	}
	withhold(n, acl.Read, acl.Topic(""))
	set(deadLetterTopicSetting, "dlq.jobs", nil)

	withhold(n, acl.Write, acl.Topic(""))
	set(deadLetterTopicSetting, "dlq.payments", kerr.TopicAuthorizationFailed)
	set(deadLetterCopySetting, " TRUE", kerr.TopicAuthorizationFailed)
	set(deadLetterCopySetting, "false", nil)
	set("share.auto.offset.reset", "earliest", nil)
	set(deadLetterTopicSetting, "", nil)
}
