// Package authentication checks TLS, SASL and the securing of nodes.
package authentication

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var (
	launched *h.Secured
	launch   = sync.OnceValue(func() (err error) {
		launched, err = h.LaunchSecured(h.Options{Nodes: 3, Props: h.Props{
			"min.insync.replicas": "2", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
			"listener.name.sasl.scram-sha-512." + "connections.max.reauth.ms": "4000",
		}})
		return err
	})
	asAdmin = h.Login{Listener: h.MTLSListener, User: h.Admin}
)

// shared returns the secured cluster of three that tests use without changing its settings.
func shared(t *testing.T) *h.Secured {
	t.Helper()
	if h.ExternalBootstrap() != "" {
		t.Skip("needs a cluster that the test can configure")
	}
	require.NoError(t, launch())
	return launched
}

func TestMain(m *testing.M) {
	status := m.Run()
	if launched != nil {
		status = launched.Finish(status)
	}
	os.Exit(status)
}

// grant gives users every right to the topics, groups and transactional IDs that start with a new prefix.
func grant(t *testing.T, s *h.Secured, users ...string) (prefix string) {
	t.Helper()
	prefix = h.Name(t)
	client := s.Client(t, asAdmin)
	acls := kadm.NewACLs().Allow(users...).Topics(prefix).Groups(prefix).TransactionalIDs(prefix).
		ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpAll)
	acls.PrefixUser()
	created, err := kadm.NewClient(client).CreateACLs(h.Context(t), acls)
	require.NoError(t, err)
	for _, node := range client.SeedBrokers() {
		h.Eventually(t, "the ACLs to spread", func() error {
			listed, err := (&kmsg.DescribeACLsRequest{
				ResourceType: kmsg.ACLResourceTypeAny, ResourceName: &prefix, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
				Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
			}).RequestWith(h.Context(t), node)
			if err != nil {
				return err
			}
			count := 0
			for _, resource := range listed.Resources {
				count += len(resource.ACLs)
			}
			if count < len(created) {
				return errors.New("some are missing")
			}
			return nil
		})
	}
	return prefix
}

func createTopic(t *testing.T, client *kgo.Client, name string, partitions int32) {
	t.Helper()
	_, err := kadm.NewClient(client).CreateTopic(h.Context(t), partitions, -1, nil, name)
	require.NoError(t, err)
}

// sees reports whether a connection's user may describe a topic, which shows who the broker takes it for.
func sees(t *testing.T, conn *h.Conn, topic string) bool {
	t.Helper()
	reply := h.Do(t, conn, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	return reply.Topics[0].ErrorCode != kerr.TopicAuthorizationFailed.Code
}

func listBrokers() *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
}

// requireClosed fails if the connection serves a request, or merely stays silent.
func requireClosed(t *testing.T, conn *h.Conn) {
	t.Helper()
	_, err := conn.RoundTrip(listBrokers())
	require.Error(t, err)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

// refusalOf returns what a weir that must not start says.
func refusalOf(t *testing.T, n *h.Node) string {
	t.Helper()
	require.NoError(t, n.Spawn())
	h.Until(t, "the node to exit", func() bool { return !n.Running() })
	require.Error(t, n.Wait(h.Patience))
	return n.Log()
}
