package console

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// startSecured lets alice read the topic shared and see the topic listed. Only the super user knows secret.
func startSecured(t *testing.T, nodes int) *h.Secured {
	h.WeirOnly(t, "Kafka has no console")
	s := h.StartSecured(t, h.Options{Nodes: nodes, Props: settings})
	client := s.Client(t, h.Login{Listener: h.MTLSListener, User: h.Admin})
	for topic, value := range map[string]string{"shared": "for alice", "listed": "for nobody", "secret": "for nobody"} {
		create(t, client, topic, 1)
		write(t, client, &kgo.Record{Topic: topic, Key: []byte("key"), Value: []byte(value)})
	}
	for topic, operation := range map[string]kadm.ACLOperation{"shared": kadm.OpRead, "listed": kadm.OpDescribe} {
		created, err := kadm.NewClient(client).CreateACLs(h.Context(t),
			kadm.NewACLs().Allow("User:alice").Topics(topic).Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
		require.NoError(t, created[0].Err)
	}
	return s
}

func TestSignIn(t *testing.T) {
	s := startSecured(t, 2)
	browse(t, s.Node(1), "signIn")
	require.NotContains(t, s.Node(1).Log(), "-password")
}

func TestSecuredConsoleShowsStrangersNothing(t *testing.T) {
	t.Parallel()
	s := startSecured(t, 1)
	n := s.Node(1)
	read := func(topic string) map[string]any { return map[string]any{"topic": topic, "from": "start"} }
	refusesAll := func(api caller, want int) {
		for _, path := range strings.Fields("cluster health broker?id=1 storage topics totals topic?name=shared groups group-names group?name=g") {
			require.Equal(t, want, api.status("GET", path, nil), path)
		}
		require.Equal(t, want, api.status("POST", "records", read("shared")))
	}
	stranger := caller{t: t, url: consoleOf(t, n)}
	refusesAll(stranger, http.StatusUnauthorized)
	for _, mechanism := range h.Mechanisms {
		password := h.PasswordOf("alice")
		if mechanism == "OAUTHBEARER" {
			password = s.Signer.Token("alice", nil)
		}
		require.Equal(t, http.StatusForbidden, stranger.status("POST", "session", map[string]string{"mechanism": mechanism, "user": "alice", "password": "guess"}))
		var session struct{ Token string }
		stranger.call("POST", "session", map[string]string{"mechanism": mechanism, "user": "alice", "password": password}, &session)
		alice := caller{t, stranger.url, session.Token}
		require.Equal(t, []string{"key"}, alice.keys(read("shared")))
		require.Equal(t, http.StatusForbidden, alice.status("POST", "records", read("secret")))
		require.Equal(t, http.StatusOK, alice.status("DELETE", "session", nil))
		refusesAll(alice, http.StatusUnauthorized)
	}

	restart := func(changes h.Props) caller {
		require.NoError(t, n.Stop())
		for name, value := range changes {
			n.Props[name] = value
		}
		before := strings.Count(n.Log(), "serving console")
		require.NoError(t, s.Start())
		h.Until(t, "the console", func() bool { return strings.Count(n.Log(), "serving console") > before })
		return caller{t: t, url: consoleOf(t, n)}
	}
	// With certificates alone there is nothing to sign in with, and the node's own must not stand in.
	refusesAll(restart(h.Props{"listener.security.protocol.map": "TLS:SSL,MTLS:SSL,SASL:SSL,BARE:SSL,CONTROLLER:SSL"}), http.StatusForbidden)
	anonymous := restart(h.Props{"console.listener.name": h.TLSListener, "listener.name.tls.ssl.client.auth": "requested", "metrics.address": "127.0.0.1:0", "metrics.token": ""})
	var topics []any
	anonymous.call("GET", "topics", nil, &topics)
	require.Empty(t, topics)

	series, err := n.Metrics()
	require.NoError(t, err)
	require.EqualValues(t, 1, series["weir_metrics_names_withheld"])
	for name := range series {
		require.NotContains(t, name, "secret")
	}
}
