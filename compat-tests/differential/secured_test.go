package differential

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// secured is two clusters with an authorizer. Scripts set the stage over the usual listener, as a
// super user, and the users whom they try log in on a second one.
type secured struct {
	pair
	logins map[*side]map[int32]string // the second listener's addresses
}

const (
	unauthenticated = ""
	password        = "secret"
)

func launchSecured(t *testing.T, users []string) secured {
	if h.ExternalBootstrap() != "" {
		t.Skip("needs clusters with an authorizer")
	}
	jaas := "org.apache.kafka.common.security.plain.PlainLoginModule required"
	for _, user := range users {
		jaas += fmt.Sprintf(" user_%s=%q", user, password)
	}
	settings := h.Props{
		"authorizer.class.name":                      h.StandardAuthorizer,
		"super.users":                                "User:ANONYMOUS",
		"listener.security.protocol.map":             "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms":                    "PLAIN",
		"listener.name.users.plain.sasl.jaas.config": jaas + ";",
	}
	maps.Copy(settings, props)
	var sides [2]*side
	var errs [2]error
	logins := [2]map[int32]string{{}, {}}
	var starting sync.WaitGroup
	for i, broker := range []h.Broker{h.Target(), h.Kafka} {
		c, err := h.Launch(h.Options{Broker: broker, Nodes: nodes(), LogDirs: 2, Props: settings, NoStart: true})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, c.Close()) })
		for _, n := range c.Nodes {
			logins[i][n.ID], err = h.FreeAddr()
			require.NoError(t, err)
			n.Props["listeners"] += ",USERS://" + logins[i][n.ID]
			n.Props["advertised.listeners"] += ",USERS://" + logins[i][n.ID]
		}
		starting.Go(func() {
			if errs[i] = c.Start(); errs[i] == nil {
				sides[i], errs[i] = newSide(c.Addrs()[0])
			}
		})
	}
	starting.Wait()
	require.NoError(t, errors.Join(errs[:]...))
	return secured{pair{sides[0], sides[1]}, map[*side]map[int32]string{sides[0]: logins[0], sides[1]: logins[1]}}
}

// visit is a script's visit to a secured cluster.
type visit struct {
	*run
	logins map[int32]string
}

// play compares a script's replies, and fails the test at each difference that is not deliberate.
func (s secured) play(t *testing.T, name string, script func(visit)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		found, _, err := s.compare(func(r *run) { script(visit{r, s.logins[r.side]}) })
		require.NoError(t, err)
		for _, m := range newJudge().unexplained(name, found) {
			t.Error(m)
		}
	})
}

// as makes a request as a user, on a connection of its own, and records the reply. That is nil if the
// broker closes the connection.
func (v visit) as(user, label string, req kmsg.Request) kmsg.Response {
	conn, err := h.Dial(v.logins[v.target(req)])
	must(err)
	if user != unauthenticated {
		_, err = conn.RoundTrip(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		must(err)
		login, err := conn.RoundTrip(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
		must(err)
		must(kerr.ErrorForCode(login.(*kmsg.SASLAuthenticateResponse).ErrorCode))
	}
	req.SetVersion(v.version(kmsg.Key(req.Key())))
	var reply kmsg.Response
	v.until("a transaction to end", func() bool {
		if needsVerification(req) {
			verifying.Lock()
			defer verifying.Unlock()
		}
		reply, err = v.begin(req, conn)()
		return err != nil || !hasCode(reply, kerr.ConcurrentTransactions)
	})
	must(conn.Close())
	if v.record(label, req, reply, err); err != nil {
		return nil
	}
	if !isDenial(reply) {
		v.settle(req)
	}
	return reply
}

func isDenial(reply kmsg.Response) bool {
	return slices.ContainsFunc([]*kerr.Error{
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	}, func(code *kerr.Error) bool { return hasCode(reply, code) })
}

type binding = kmsg.CreateACLsRequestCreation

// allow takes a right as "read_topic", and a name that ends in "..." as a prefix.
func allow(user, right, name string) binding {
	b := binding{Principal: "User:" + user, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral}
	operation, resource, _ := strings.Cut(right, "_")
	must(errors.Join(b.Operation.UnmarshalText([]byte(operation)), b.ResourceType.UnmarshalText([]byte(resource))))
	var isPrefix bool
	if b.ResourceName, isPrefix = strings.CutSuffix(name, "..."); b.ResourceType == kmsg.ACLResourceTypeCluster {
		b.ResourceName = "kafka-cluster"
	} else if isPrefix {
		b.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	return b
}

func deny(user, right, name string) binding {
	return *with(new(allow(user, right, name)), func(b *binding) { b.PermissionType = kmsg.ACLPermissionTypeDeny })
}

func createACLs(bindings ...binding) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: bindings}
}

func deleteACLs(bindings ...binding) *kmsg.DeleteACLsRequest {
	req := &kmsg.DeleteACLsRequest{}
	for _, b := range bindings {
		req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: b.ResourceType, ResourceName: &b.ResourceName, ResourcePatternType: b.ResourcePatternType,
			Principal: &b.Principal, Host: &b.Host, Operation: b.Operation, PermissionType: b.PermissionType,
		})
	}
	return req
}

func (r *run) grant(bindings ...binding) {
	for _, result := range peek(r, createACLs(bindings...)).Results {
		must(kerr.ErrorForCode(result.ErrorCode))
	}
	r.barrier()
}

func (r *run) revoke(b binding) {
	if deleted := peek(r, deleteACLs(b)).Results[0].MatchingACLs; len(deleted) != 1 {
		panic(fmt.Sprint("deleted ", deleted))
	}
	r.barrier()
}
