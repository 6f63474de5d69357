//go:build compose

package compose

import (
	"crypto/tls"
	"crypto/x509"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestSecuredComposeFileAdmitsOnlyItsAdmin(t *testing.T) {
	secrets := filepath.Join(t.TempDir(), "secrets")
	output(t, exec.Command(harness.Path("..", "docker", "make-secrets"), secrets))
	read := func(name string) []byte { return []byte(harness.ReadFile(t, filepath.Join(secrets, name))) }
	buildImage(t)
	s := newStack(t, harness.Path("..", "docker-compose.secure.yml"), 3)
	s.env = append(s.env, "WEIR_IMAGE="+image, "WEIR_SECRETS="+secrets)
	s.up()

	trusting := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13}
	require.True(t, trusting.RootCAs.AppendCertsFromPEM(read("ca.pem")))
	connect := func(password string) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.addrs...), kgo.DialTLSConfig(trusting), kgo.DefaultProduceTopic(topic),
			kgo.SASL(scram.Auth{User: "admin", Pass: password}.AsSha512Mechanism()))
		require.NoError(t, err)
		t.Cleanup(client.Close)
		return client
	}
	require.ErrorIs(t, connect("wrong").Ping(harness.Context(t)), kerr.SaslAuthenticationFailed)
	admin := connect(string(regexp.MustCompile(`password="(.*)"`).FindSubmatch(read("admin.properties"))[1]))
	_, err := kadm.NewClient(admin).CreateTopic(harness.Context(t), 1, 3, map[string]*string{"min.insync.replicas": new("3")}, topic)
	require.NoError(t, err)
	require.NoError(t, admin.ProduceSync(harness.Context(t), kgo.StringRecord("on all three")).FirstErr())
}
