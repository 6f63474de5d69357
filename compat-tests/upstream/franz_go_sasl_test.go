package upstream

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// The suite's tokens are unsigned, so the listener gets the handler with which Kafka accepts those.
func TestFranzGoSASL(t *testing.T) {
	const oauth = "listener.name.bare.oauthbearer."
	s := h.StartSecured(t, h.Options{Props: h.Props{
		oauth + "sasl.server.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler",
		"sasl.oauthbearer.expected.issuer":           "", "sasl.oauthbearer.allow.unverified.issuer": "true",
		"sasl.oauthbearer.expected.audience": "", "sasl.oauthbearer.allow.unverified.audience": "true",
	}})
	required, seeds := []string{"TestSCRAMAuth", "TestSCRAMAuthBadCredentials", "TestOAuthAuth"}, s.Addrs(h.BareListener)[0]
	cmd := exec.Command(franzTests(t), "-test.v", "-test.run=^("+strings.Join(required, "|")+")$")
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+seeds, "KGO_TEST_SCRAM_SEEDS="+seeds, "KGO_TEST_OAUTH_SEEDS="+seeds, "KGO_TEST_SCRAM=admin:"+h.PasswordOf(h.Admin))
	output, err := h.Output(cmd)
	for _, name := range required {
		require.Contains(t, output, "--- PASS: "+name+" (")
	}
	require.NoError(t, err)
}
