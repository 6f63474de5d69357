package migration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestFromASecuredSource(t *testing.T) {
	h.WeirOnly(t, "only weir migrates")
	broker := h.Weir
	if h.Full() {
		broker = h.Kafka
	}
	source, weir := h.StartSecured(t, h.Options{Broker: broker, Props: eagerCleaner}), h.StartSecured(t, h.Options{Nodes: 3, Props: eagerCleaner})
	admin := h.Login{Listener: h.MTLSListener, User: h.Admin}
	asAdmin := func(s *h.Secured) connector {
		return func(t testing.TB, options ...kgo.Opt) *kgo.Client { return s.Client(t, admin, options...) }
	}
	scram := func(user string) h.Login {
		return h.Login{Listener: h.SASLListener, Mechanism: "SCRAM-SHA-512", User: user}
	}
	there, here := kadm.NewClient(asAdmin(source)(t)), kadm.NewClient(asAdmin(weir)(t))
	migrate := command{"--command-config", weir.JavaProperties(admin)}
	from := func(action string, login h.Login) []string {
		return []string{action, "--from-config", source.JavaProperties(login), "payments"}
	}
	_, err := there.CreateTopic(h.Context(t), 1, 1, nil, "payments")
	require.NoError(t, err)
	send(t, asAdmin(source)(t), "payments", "a", "b")
	commit(t, there, "billing", "payments", 1)
	grant(t, there, kadm.NewACLs().Allow("User:alice").Topics("pay").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead, kadm.OpDescribeConfigs))
	grant(t, there, kadm.NewACLs().Allow("User:alice").Groups("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	grant(t, there, kadm.NewACLs().Allow("User:alice").Clusters().ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	grant(t, there, kadm.NewACLs().Deny("User:bob").Topics("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll))
	grant(t, here, kadm.NewACLs().Allow("User:bob").Clusters().ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))

	wrong := scram("alice")
	wrong.Secret = "wrong-password"
	migrate.fails(t, 4, "check the credentials in --from-config", from("start", wrong)...)
	migrate.fails(t, 4, "does not let this user read", from("start", scram("bob"))...)
	onlooker := command{"--command-config", weir.JavaProperties(scram("bob"))}
	h.Until(t, "bob's grant", func() bool { return onlooker.try(t, "status").status == 0 })
	onlooker.fails(t, 4, "CLUSTER_AUTHORIZATION_FAILED", from("plan", scram("alice"))...)
	migrate.run(t, from("plan", h.Login{Listener: h.MTLSListener, User: "alice"})...)

	started := migrate.run(t, from("start", scram("alice"))...)
	require.Contains(t, strings.Join(started.Notes, "\n"), "ACLs of type CLUSTER")
	migrate.await(t, "caught-up", "", "payments")
	awaitOffset(t, here, "billing", "payments", 1)
	require.ElementsMatch(t, []string{
		"ALLOW User:alice READ LITERAL payments", "ALLOW User:alice DESCRIBE_CONFIGS LITERAL payments", "DENY User:bob ALL LITERAL payments",
		"ALLOW User:alice DESCRIBE LITERAL billing", "ALLOW User:bob DESCRIBE LITERAL kafka-cluster",
	}, listACLs(t, here))

	revoked := kadm.NewACLs().Allow("User:alice").AllowHosts().Topics("pay").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead)
	_, err = there.DeleteACLs(h.Context(t), revoked)
	require.NoError(t, err)
	migrate.await(t, "stalled", "does not let this user read", "payments")
	send(t, asAdmin(source)(t), "payments", "c")
	migrate.run(t, from("start", admin)...)
	migrate.await(t, "caught-up", "", "payments")
	require.Contains(t, storedValues(t, weir.Node(1)), `"sealed"`)
	promoted := migrate.run(t, "promote", "--quiet", "0s", "payments")
	require.Contains(t, strings.Join(promoted.Notes, "\n"), "also has the ACL ALLOW User:alice from * to READ TOPIC payments")
	requireSameLog(t, asAdmin(source), asAdmin(weir), "payments")

	said := started.output + promoted.output + migrate.run(t, "status").output
	for _, n := range weir.Nodes {
		said += n.Log()
	}
	require.Contains(t, said, "promote")
	for _, secret := range []string{h.PasswordOf("alice"), wrong.Secret, "PRIVATE KEY"} {
		require.NotContains(t, said, secret)
	}
	h.Until(t, "the credentials to be erased", func() bool { return !strings.Contains(storedValues(t, weir.Node(1)), `"sealed"`) })
}

// storedValues returns what a backup of the metadata holds, which must be no credentials in the clear.
func storedValues(t *testing.T, node *h.Node) string {
	backup := t.TempDir() + "/backup"
	h.Run(t, h.WeirCommand("cluster", "backup", backup, node.PropertiesFile()))
	var saved struct{ Keys []struct{ Value []byte } }
	require.NoError(t, json.Unmarshal([]byte(h.ReadFile(t, backup)), &saved))
	values := fmt.Sprintf("%s", saved.Keys)
	require.Contains(t, values, `"clusterID"`)
	require.NotContains(t, values, "PRIVATE KEY")
	return values
}

func grant(t *testing.T, admin *kadm.Client, acls *kadm.ACLBuilder) {
	t.Helper()
	before := len(listACLs(t, admin))
	created, err := admin.CreateACLs(h.Context(t), acls)
	require.NoError(t, err)
	h.Until(t, "the ACLs", func() bool { return len(listACLs(t, admin)) == before+len(created) })
}

func listACLs(t *testing.T, admin *kadm.Client) (acls []string) {
	t.Helper()
	all := kadm.NewACLs().AnyResource().ResourcePatternType(kmsg.ACLResourcePatternTypeAny).Allow().AllowHosts().Deny().DenyHosts().Operations(kadm.OpAny)
	results, err := admin.DescribeACLs(h.Context(t), all)
	require.NoError(t, err)
	for _, result := range results {
		require.NoError(t, result.Err)
		for _, a := range result.Described {
			acls = append(acls, strings.Join([]string{a.Permission.String(), a.Principal, a.Operation.String(), a.Pattern.String(), a.Name}, " "))
		}
	}
	return acls
}
