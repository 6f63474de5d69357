package access

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func denial(op kmsg.ACLOperation, topic string) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ANONYMOUS", Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeDeny,
	}
}

func createACLs(t *testing.T, conn *h.Conn, acls ...kmsg.CreateACLsRequestCreation) {
	for _, result := range h.Do(t, conn, 3, &kmsg.CreateACLsRequest{Creations: acls}).Results {
		h.RequireCode(t, nil, result.ErrorCode)
	}
}

func deleteEveryACL() *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}}
}

func tryProduce(t *testing.T, conn *h.Conn, topic string) error {
	return kerr.ErrorForCode(h.Do(t, conn, 9, produce(topic, 1)).Topics[0].Partitions[0].ErrorCode)
}

func TestATopicIsOpenByDefaultOnlyWhileNoACLCoversIt(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Props: openByDefault(nil)})
	topic, conn := c.CreateTopic(t, 1), h.Connect(t, c.Node(1).Addr)
	require.NoError(t, tryProduce(t, conn, topic))
	anothers := denial(kmsg.ACLOperationRead, topic[:3])
	anothers.Principal, anothers.ResourcePatternType = "User:alice", kmsg.ACLResourcePatternTypePrefixed
	createACLs(t, conn, anothers)
	h.Until(t, "the topic to close", func() bool { return errors.Is(tryProduce(t, conn, topic), kerr.TopicAuthorizationFailed) })
	h.Do(t, conn, 3, deleteEveryACL())
	h.Until(t, "the topic to open", func() bool { return tryProduce(t, conn, topic) == nil })
}

func TestARestartedNodeAnswersNobodyBeforeItHasTenThousandACLs(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Props: openByDefault(nil)})
	topic, node := c.CreateTopic(t, 1), c.Node(1)
	acls := []kmsg.CreateACLsRequestCreation{denial(kmsg.ACLOperationAll, topic)}
	for i := 1; i < 10_000; i++ {
		acls = append(acls, denial(kmsg.ACLOperationAll, fmt.Sprint("other-", i)))
	}
	createACLs(t, h.Connect(t, node.Addr), acls...)
	require.NoError(t, node.Kill())
	require.NoError(t, node.Spawn())
	h.Eventually(t, "the first answer", func() error {
		reply, err := h.Ask(node.Addr, &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
		if err == nil {
			h.RequireCode(t, kerr.TopicAuthorizationFailed, reply.(*kmsg.MetadataResponse).Topics[0].ErrorCode)
		}
		return err
	})
	deleted := h.Do(t, h.Connect(t, node.Addr), 3, deleteEveryACL())
	require.Equal(t, len(acls), len(deleted.Results[0].MatchingACLs))
	c.Leader(t, topic, 0)
}

func TestAWaitingFetchGetsNothingWrittenAfterItsRightIsRevoked(t *testing.T) {
	t.Parallel()
	h.WeirOnly(t, "Kafka checks a fetch only when it arrives")
	c := h.Start(t, h.Options{Props: openByDefault(nil)})
	topic, admin := c.CreateTopic(t, 1), h.Connect(t, c.Node(1).Addr)
	all := denial(kmsg.ACLOperationAll, topic)
	all.PermissionType = kmsg.ACLPermissionTypeAllow
	createACLs(t, admin, all)
	req := fetch(topic, 0)
	req.MinBytes, req.MaxWaitMillis = 1, 60_000
	waiting := h.Begin(t, h.Connect(t, c.Node(1).Addr), 12, req)
	createACLs(t, admin, denial(kmsg.ACLOperationRead, topic))
	require.NoError(t, tryProduce(t, admin, topic))
	result := waiting().Topics[0].Partitions[0]
	h.RequireCode(t, kerr.TopicAuthorizationFailed, result.ErrorCode)
	require.Empty(t, result.RecordBatches)
}

func TestWhatOnlyNodesMayAsk(t *testing.T) {
	t.Parallel()
	h.WeirOnly(t, "Kafka has no cleaning query, and lets internal topics be deleted")
	c := h.Start(t, h.Options{Props: openByDefault(nil)})
	topic, conn := c.CreateTopic(t, 1), h.Connect(t, c.Node(1).Addr)
	c.Coordinator(t, "g")
	deleted := h.Do(t, conn, 5, &kmsg.DeleteTopicsRequest{TimeoutMillis: 60_000, TopicNames: []string{"__consumer_offsets"}})
	h.RequireCode(t, kerr.InvalidRequest, deleted.Topics[0].ErrorCode)

	query := kmsg.NewListOffsetsRequestTopicPartition()
	query.UnknownTags.Set(10_000, make([]byte, 24))
	ask := func() int16 {
		req := &kmsg.ListOffsetsRequest{ReplicaID: 2, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{query}}}}
		return h.Do(t, conn, 10, req).Topics[0].Partitions[0].ErrorCode
	}
	h.RequireCode(t, nil, ask())
	closed := denial(kmsg.ACLOperationClusterAction, "kafka-cluster")
	closed.ResourceType = kmsg.ACLResourceTypeCluster
	createACLs(t, conn, closed)
	h.RequireCode(t, kerr.ClusterAuthorizationFailed, ask())
}

func TestAuditLogIsCompleteAtAnyLevelAndHoldsNoValues(t *testing.T) {
	t.Parallel()
	h.WeirOnly(t, "the log's form is weir's")
	c := h.Start(t, h.Options{Props: openByDefault(h.Props{"logger.level": "error"})})
	topic, conn := c.CreateTopic(t, 1), h.Connect(t, c.Node(1).Addr)
	conn.ClientID = "line one\nline two"
	alter := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("987654321")}},
	}}}
	h.Do(t, conn, 1, alter)
	alter.ValidateOnly = true
	h.Do(t, conn, 1, alter)
	var acls []kmsg.CreateACLsRequestCreation
	for i := range 300 {
		acls = append(acls, denial(kmsg.ACLOperationWrite, fmt.Sprint("t", i)))
	}
	createACLs(t, conn, acls...)
	for i := range 600 {
		require.Equal(t, kerr.TopicAuthorizationFailed, tryProduce(t, conn, fmt.Sprint("t", i/2)))
	}
	require.NoError(t, c.Node(1).Stop())

	log := c.Node(1).Log()
	count := func(pattern string) int { return len(regexp.MustCompile("(?m) audit "+pattern).FindAllString(log, -1)) }
	require.Equal(t, 1, count(`changed .*"api": "CreateTopics", "topic": "`+topic), log)
	require.Equal(t, 1, count(`changed .*"name": "`+topic+`", "settings": \["retention.ms"\]`))
	require.Equal(t, 300, count(`changed .*"api": "CreateACLs", "permission": "DENY"`))
	require.Equal(t, 100, count(`denied \{"principal": "User:ANONYMOUS", "host": "127.0.0.1", .*"operation": "WRITE", "type": "TOPIC"`))
	require.Equal(t, 1, count(`more denials \{"principal": "User:ANONYMOUS", "count": 500\}`))
	require.False(t, strings.Contains(log, "987654321") || strings.Contains(log, "\nline two"), "a value, or a client's line break, is in the log")
}
