package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestASecuredCluster(t *testing.T) {
	t.Parallel()
	s := h.StartSecured(t, h.Options{Nodes: 1})
	as := func(t *testing.T, login h.Login) weir {
		return weir{T: t}.with("--command-config", s.JavaProperties(login))
	}
	admin := h.Login{Listener: h.MTLSListener, User: h.Admin}
	as(t, admin).ok("topic", "create", "orders", "payments.eu")

	t.Run("every login works with Java's file and librdkafka's", func(t *testing.T) {
		for _, login := range h.Logins(h.Admin) {
			if login.User == "" {
				require.NotContains(t, as(t, login).ok("topic", "list"), "orders")
				continue
			}
			as(t, login).eventually("orders", "topic", "list")
			if login.Mechanism != "OAUTHBEARER" {
				weir{T: t}.with("--command-config", s.LibrdkafkaProperties(login)).eventually("orders", "topic", "list")
			}
		}
	})

	t.Run("a provider's token", func(t *testing.T) {
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if id, secret, _ := r.BasicAuth(); id != "shop" || secret != "right" {
				w.WriteHeader(http.StatusUnauthorized)
				fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
				return
			}
			fmt.Fprintf(w, `{"access_token":%q}`, s.Signer.Token(h.Admin, nil))
		}))
		defer provider.Close()
		w := as(t, h.Login{Listener: h.SASLListener, Mechanism: "OAUTHBEARER", User: h.Admin}).
			with("-X", "sasl.oauthbearer.token.endpoint.url="+provider.URL, "-X", "sasl.oauthbearer.client.credentials.client.id=shop")
		const secret = "sasl.oauthbearer.client.credentials.client.secret="
		require.Contains(t, w.ok("topic", "list", "-X", secret+"right"), "orders")
		message := w.fails(denied, "topic", "list", "-X", secret+"hunter2")
		require.Contains(t, message, "invalid_client")
		require.NotContains(t, message, "hunter2")
	})

	t.Run("wrong settings are named", func(t *testing.T) {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-512"} {
			wrong := as(t, h.Login{Listener: h.SASLListener, Mechanism: mechanism, User: "alice", Secret: "hunter2"})
			require.NotContains(t, wrong.fails(denied, "topic", "list"), "hunter2")
		}
		plain := weir{T: t}.with("-b", s.Addrs(h.TLSListener)[0])
		require.Contains(t, plain.fails(unreachable, "topic", "list"), "security.protocol")
		require.Contains(t, plain.fails(unreachable, "topic", "list", "-X", "security.protocol=SSL"), "certificate")
	})

	t.Run("users and rules", func(t *testing.T) {
		root := as(t, admin)
		carol := func(mechanism, password string) weir {
			return as(t, h.Login{Listener: h.SASLListener, Mechanism: mechanism, User: "carol", Secret: password})
		}
		root.reading("\n").fails(misused, "user", "set", "carol")
		root.reading("\ufefffirst\r\n").ok("user", "set", "carol")
		root.eventually("carol SCRAM-SHA-256 8192\ncarol SCRAM-SHA-512 8192\n", "user", "list")
		w := carol("SCRAM-SHA-512", "first")
		require.Contains(t, w.reading("a\n").fails(denied, "produce", "orders"), "weir acl add")
		w.fails(denied, "acl", "list")

		root.ok("acl", "add", "--allow", "carol", "--producer", "--consumer", "--topic", "orders", "--group", "billing")
		root.ok("acl", "add", "--allow", "carol", "--operation", "describe", "--topic", "payments.", "--prefixed")
		w.eventually("payments.eu", "topic", "list")
		w.reading("a\n").ok("produce", "orders")
		require.Equal(t, "a\n", w.ok("consume", "orders", "-g", "billing", "-e"))
		w.reading("a\n").fails(denied, "produce", "payments.eu")
		w.fails(denied, "consume", "payments.eu")
		require.Contains(t, w.ok("topic", "describe", "orders"), "PARTITION", "the settings are hidden, the rest is not")
		require.Contains(t, squeeze(root.ok("acl", "list", "--topic", "payments.eu")), "User:carol * ALLOW DESCRIBE TOPIC PREFIXED payments.\n")

		root.fails(notFound, "acl", "remove", "--topic", "payments.eu", "--yes")
		root.fails(misused, "acl", "remove", "--allow", "carol")
		require.Equal(t, 2, strings.Count(root.ok("acl", "remove", "--allow", "carol", "--producer", "--consumer", "--topic", "orders", "--yes"), "User:carol"))
		h.Until(t, "two rules are left", func() bool { return len(decoded[[]any](root, "acl", "list")) == 2 })

		root.reading("second").ok("user", "set", "carol", "--mechanism", "scram-sha-256")
		h.Until(t, "the other mechanism is gone", func() bool { return strings.Count(root.ok("user", "list"), "carol") == 1 })
		w.fails(denied, "topic", "list")
		carol("SCRAM-SHA-256", "second").eventually("payments.eu", "topic", "list")
		root.ok("user", "delete", "carol", "--yes")
		h.Until(t, "the user is gone", func() bool { return !strings.Contains(root.ok("user", "list"), "carol") })
		root.fails(notFound, "user", "delete", "carol", "--yes")
	})
}
