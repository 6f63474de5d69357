package migrate

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

func TestCopiedProducerIDsNeverMeet(t *testing.T) {
	seen := map[int64]bool{}
	for _, source := range []int{0, 1, maxSources - 1} {
		for _, id := range []int64{0, 1, 1<<53 - 1, 1 << 53, 1 << 54, copiedProducerID(0, 1), copiedProducerID(1, 1), math.MaxInt64} {
			copied := copiedProducerID(source, id)
			if seen[copied] || copied>>producerIDBits != int64(maxSources+source) {
				t.Errorf("producer %d of source %d becomes %#x", id, source, copied)
			}
			seen[copied] = true
		}
	}
}

func TestWhichOffsetsAreCarried(t *testing.T) {
	for name, c := range map[string]struct {
		source, here, last int64
		want               bool
	}{
		"the first":                  {5, -1, -1, true},
		"progress":                   {9, 5, 5, true},
		"progress, after a failover": {9, 5, -1, true},
		"a reset at the source":      {0, 5, 5, true},
		"expired here":               {5, -1, 5, true},
		"unchanged":                  {5, 5, -1, false},
		"ahead here":                 {7, 9, 5, false},
		"ahead, after a failover":    {5, 9, -1, false},
		"a reset here":               {5, 0, 5, false},
	} {
		if got := shouldCarry(c.source, c.here, c.last); got != c.want {
			t.Errorf("%s: carried is %v", name, got)
		}
	}
}

func TestBatchesAreRecognisedAfterCompaction(t *testing.T) {
	build := func(values string, keep ...int64) protocol.Batch {
		var builder protocol.BatchBuilder
		builder.Reset(protocol.BatchHeader{ProducerID: -1})
		for _, value := range values {
			builder.Add(5, []byte("key"), []byte{byte(value)})
		}
		b, err := builder.Finish().Filter(func(r protocol.Record) bool { return slices.Contains(keep, r.Offset) }, 99)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	for values, want := range map[string]bool{"abc": true, "axc": false, "abcd": false} {
		if same, err := sameOrigin(build("abc", 0, 1), build(values, 1, 2)); err != nil || same != want {
			t.Errorf("%s: the same is %v, %v", values, same, err)
		}
	}
}

func TestACLsAreNarrowedToWhatIsCopied(t *testing.T) {
	rule := func(permission kmsg.ACLPermissionType, principal string, resource acl.Resource, kind kmsg.ACLResourcePatternType) acl.Binding {
		return acl.Binding{Pattern: acl.Pattern{Resource: resource, Kind: kind}, Principal: principal, Host: "*", Operation: acl.Read, Permission: permission}
	}
	const allow, deny, literal, prefixed = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	carried, notes := narrowACLs([]acl.Binding{
		rule(allow, "User:a", acl.Topic("pay"), prefixed), rule(deny, "User:b", acl.Topic("*"), literal), rule(allow, "User:c", acl.Topic("other"), literal),
		rule(allow, "User:a", acl.Group("*"), literal), rule(deny, "nobody", acl.Group("odd"), literal),
	}, []acl.Resource{acl.Topic("payments"), acl.Group("g"), acl.Group("odd"), acl.Group("*")})
	want := []acl.Binding{
		rule(allow, "User:a", acl.Topic("payments"), literal), rule(deny, "User:b", acl.Topic("payments"), literal), rule(allow, "User:a", acl.Group("g"), literal),
	}
	if got := carried.list(kmsg.ACLPermissionTypeAny); !slices.Equal(got, want) {
		t.Errorf("carried %v", got)
	}
	for _, part := range []string{"DENY nobody", "no ACL of GROUP odd", "no ACL of GROUP *", "type TOPIC"} {
		if !strings.Contains(strings.Join(notes, "\n"), part) {
			t.Errorf("%q lacks %q", notes, part)
		}
	}
}

func TestInheritedSettingsAreCarriedWhereOursDiffer(t *testing.T) {
	here, err := config.FromMap(map[string]string{"log.dirs": t.TempDir(), "log.retention.hours": "1"})
	if err != nil {
		t.Fatal(err)
	}
	const own, inherited = kmsg.ConfigSourceDynamicTopicConfig, kmsg.ConfigSourceDefaultConfig
	carried, left := carrySettings(here, []kmsg.DescribeConfigsResponseResourceConfig{
		{Name: "retention.ms", Value: new("604800000"), Source: inherited}, {Name: "cleanup.policy", Value: new("delete"), Source: inherited},
		{Name: "min.insync.replicas", Value: new("1"), Source: inherited}, {Name: "segment.ms", Value: new("604800000"), Source: own},
		{Name: "vendor.feature", Value: new("on"), Source: own}, {Name: "leader.replication.throttled.replicas", Value: new("0:1"), Source: own},
	})
	if !maps.Equal(carried, map[string]string{"retention.ms": "604800000", "segment.ms": "604800000"}) || len(left) != 2 {
		t.Errorf("carried %v and left %q", carried, left)
	}
}
