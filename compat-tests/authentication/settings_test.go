package authentication

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestUnusableSettingsStopStartUp(t *testing.T) {
	h.WeirOnly(t, "these are weir's messages")
	stores := h.Path("..", "security", "testdata") + "/"
	s := h.StartSecured(t, h.Options{NoStart: true})
	n := s.Node(1)
	usable := n.Props
	for want, changes := range map[string]h.Props{
		"no such file":                    {"ssl.keystore.location": stores + "missing"},
		"the store's password is wrong":   {"ssl.keystore.location": stores + "server.p12", "ssl.keystore.password": "hunter2"},
		"check ssl.key.password":          {"ssl.keystore.location": stores + "server-3des.pem", "ssl.key.password": "hunter2"},
		"trust.jks: the store's":          {"ssl.truststore.location": stores + "trust.jks", "ssl.truststore.password": "hunter2"},
		"needs the clients' authority":    {"ssl.truststore.location": ""},
		"none, requested or required":     {"ssl.client.auth": "true"},
		"no look-around":                  {"ssl.principal.mapping.rules": "RULE:(?=a).*/b/"},
		"leave no way to connect":         {"ssl.enabled.protocols": "TLSv1.1"},
		"leave no way to connect;":        {"ssl.cipher.suites": "TLS_RSA_WITH_RC4_128_SHA"},
		"GSSAPI: it is not supported":     {"sasl.enabled.mechanisms": "PLAIN,GSSAPI"},
		"cannot load Java plug-ins":       {"sasl.server.callback.handler.class": "com.example.Ldap"},
		"com.example.Validator":           {"sasl.oauthbearer.jwt.validator.class": "com.example.Validator"},
		"tokens must be signed":           {"sasl.oauthbearer.jwks.endpoint.url": ""},
		"tokens of any audience":          {"sasl.oauthbearer.expected.audience": ""},
		"PLAIN: it has no users":          {"listener.name.sasl.plain.sasl.jaas.config": ""},
		"sasl.jaas.config: line 1":        {"listener.name.sasl.plain.sasl.jaas.config": "", "sasl.jaas.config": `M required user_a="hunter2`},
		"at least 32 characters":          {"cluster.secret": "hunter2"},
		"remove none from cluster.secret": {"cluster.secret": firstSecret + ",none"},
	} {
		n.Props = maps.Clone(usable)
		maps.Copy(n.Props, changes)
		log := refusalOf(t, n)
		require.Contains(t, log, want)
		require.NotContains(t, log, "hunter2")
		require.NoError(t, os.Remove(filepath.Join(n.Dir, "server.log")))
	}
}
