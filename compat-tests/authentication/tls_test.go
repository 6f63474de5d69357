package authentication

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// overTLS makes one request, since under TLS 1.3 a client learns only then that it was refused.
func overTLS(t *testing.T, addr string, config *tls.Config) (*h.Conn, tls.ConnectionState, error) {
	conn := h.ConnectTLS(t, addr, config)
	_, err := conn.RoundTrip(listBrokers())
	return conn, conn.Conn.(interface{ ConnectionState() tls.ConnectionState }).ConnectionState(), err
}

func TestMutualTLSAdmitsOnlyTrustedCertificates(t *testing.T) {
	s := shared(t)
	addr, admin := s.Addrs(h.MTLSListener)[0], pkix.Name{CommonName: h.Admin}
	_, _, err := overTLS(t, addr, s.Authority.Trusting())
	require.Error(t, err, "no certificate")
	_, _, err = overTLS(t, addr, s.Authority.Trusting(h.NewAuthority().Issue(admin)))
	require.Error(t, err, "another authority")
	_, err = h.Connect(t, addr).RoundTrip(listBrokers())
	require.Error(t, err, "no TLS")

	conn, _, err := overTLS(t, s.Addrs(h.TLSListener)[0], s.Authority.Trusting(s.Authority.Issue(admin)))
	require.NoError(t, err)
	require.False(t, sees(t, conn, "any"), "a certificate that was not asked for names nobody")
}

func TestLargeCertificatesAreAcceptedUpToALimit(t *testing.T) {
	h.WeirOnly(t, "Java has another limit")
	s := shared(t)
	for names, accepted := range map[int]bool{400: true, 2000: false} {
		hosts := slices.Repeat([]string{strings.Repeat("a", 50)}, names)
		_, _, err := overTLS(t, s.Addrs(h.MTLSListener)[0], s.Authority.Trusting(s.Authority.Issue(pkix.Name{CommonName: h.Admin}, hosts...)))
		require.Equal(t, accepted, err == nil, "%d names: %v", names, err)
	}
}

func TestSubjectIsWrittenAsInJava(t *testing.T) {
	s := shared(t)
	subject := pkix.Name{CommonName: "Zoë; #1 = a+b ", Organization: []string{"Pay, Inc."}, Country: []string{"NO"}, SerialNumber: "7"}
	topic := grant(t, s, `2.5.4.5=#130137,CN=Zoë\; \#1 \= a\+b\ ,O=Pay\, Inc.,C=NO`)
	conn, _, err := overTLS(t, s.Addrs(h.MTLSListener)[0], s.Authority.Trusting(s.Authority.Issue(subject)))
	require.NoError(t, err)
	require.True(t, sees(t, conn, topic))
}

func TestProtocolsSuitesAndInlineStores(t *testing.T) {
	const here = "listener.name.tls."
	s := h.StartSecured(t, h.Options{NoStart: true})
	other := h.NewAuthority()
	own, oneLine := other.Issue(pkix.Name{CommonName: "inline"}), strings.NewReplacer("\n", " ").Replace
	maps.Copy(s.Node(1).Props, h.Props{
		"ssl.keystore.location": "", "ssl.truststore.location": "",
		here + "ssl.keystore.key": oneLine(own.KeyPEM()), here + "ssl.keystore.certificate.chain": oneLine(own.CertificatePEM()),
		here + "ssl.client.auth": "requested", "ssl.truststore.certificates": oneLine(s.Authority.CertificatePEM()),
		here + "ssl.enabled.protocols": "TLSv1.2", here + "ssl.cipher.suites": "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
	})
	for _, listener := range []string{"mtls", "sasl", "controller"} {
		s.Node(1).Props["listener.name."+listener+".ssl.keystore.location"] = s.File("node.pem")
	}
	require.NoError(t, s.Start())
	addr := s.Addrs(h.TLSListener)[0]
	conn, state, err := overTLS(t, addr, other.Trusting())
	require.NoError(t, err)
	require.Equal(t, "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", tls.CipherSuiteName(state.CipherSuite))
	require.False(t, sees(t, conn, "any"))

	conn, _, err = overTLS(t, addr, other.Trusting(s.Authority.Issue(pkix.Name{CommonName: h.Admin})))
	require.NoError(t, err)
	require.True(t, sees(t, conn, "any"), "a requested certificate names the user")

	newer := other.Trusting()
	newer.MinVersion = tls.VersionTLS13
	_, _, err = overTLS(t, addr, newer)
	require.Error(t, err)
}

func TestStoresChangeWithoutARestart(t *testing.T) {
	h.WeirOnly(t, "Kafka does not notice a changed file, and refuses a new subject")
	s := h.StartSecured(t, h.Options{})
	addr := s.Addrs(h.TLSListener)[0]
	serverName := func() string {
		_, state, err := overTLS(t, addr, s.Authority.Trusting())
		require.NoError(t, err)
		return state.PeerCertificates[0].Subject.CommonName
	}
	store := func(name string) string { return s.Authority.Issue(pkix.Name{CommonName: name}).PEM() }
	earlier := s.Connect(t, asAdmin)
	require.True(t, sees(t, earlier, "any"))

	require.NoError(t, os.WriteFile(s.File("node.pem"), []byte(store("renewed")), 0o600))
	require.Equal(t, "renewed", serverName())
	require.NoError(t, os.WriteFile(s.File("node.pem"), []byte(store("half")[:300]), 0o600))
	require.Equal(t, "renewed", serverName())
	require.Contains(t, s.Node(1).Log(), "the changed TLS stores cannot be used")
	require.NoError(t, os.WriteFile(s.File("node.pem"), []byte(store("whole")), 0o600))

	const setting = "listener.name.tls.ssl.keystore.location"
	admin := kadm.NewClient(s.Client(t, asAdmin))
	alter := func(op kadm.IncrementalOp, value string, brokers ...int32) error {
		results, err := admin.AlterBrokerConfigs(h.Context(t), []kadm.AlterConfig{{Op: op, Name: setting, Value: &value}}, brokers...)
		require.NoError(t, err)
		return results[0].Err
	}
	dynamic := h.TempFile(t, store("dynamic"))
	require.ErrorIs(t, alter(kadm.SetConfig, h.TempFile(t, "no store"), 1), kerr.InvalidRequest)
	require.ErrorIs(t, alter(kadm.SetConfig, dynamic), kerr.InvalidRequest, "for all brokers")
	require.NoError(t, alter(kadm.SetConfig, dynamic, 1))
	require.Equal(t, "dynamic", serverName())
	require.True(t, sees(t, earlier, "any"), "open connections go on")
	require.NoError(t, s.Node(1).Stop())
	require.NoError(t, s.Start())
	require.Equal(t, "dynamic", serverName())
	require.NoError(t, alter(kadm.DeleteConfig, "", 1))
	require.Equal(t, "whole", serverName())

	require.NoError(t, os.WriteFile(s.File("ca.pem"), []byte(h.NewAuthority().CertificatePEM()), 0o600))
	_, _, err := overTLS(t, s.Addrs(h.MTLSListener)[0], s.TLS(asAdmin))
	require.Error(t, err, "the authority is no longer trusted")
}

func TestImageVariablesNameAJavaStore(t *testing.T) {
	h.WeirOnly(t, "Kafka's image reads these variables in a script")
	stores := h.Path("..", "security", "testdata") + "/"
	c := h.Start(t, h.Options{NoStart: true, Env: []string{
		"KAFKA_SSL_KEYSTORE_FILENAME=" + stores + "server.jks", "KAFKA_SSL_KEYSTORE_CREDENTIALS=" + h.TempFile(t, "store-secret\n"),
		"KAFKA_SSL_KEY_CREDENTIALS=" + h.TempFile(t, "key-secret\r\n"), "KAFKA_SSL_CLIENT_AUTH=required",
		"KAFKA_SSL_TRUSTSTORE_FILENAME=" + stores + "trust.p12", "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=" + h.TempFile(t, "store-secret"),
	}})
	n := c.Node(1)
	n.Props = h.Props{"log.dirs": n.LogDirs[0], "listeners": "SSL://" + n.Addr}
	require.NoError(t, n.Spawn())
	h.Eventually(t, "the node to be healthy", func() error {
		health := h.WeirCommand("cluster", "health", "--local", n.PropertiesFile())
		health.Env = append(health.Env, n.Env...)
		_, err := h.Output(health)
		return err
	})
	require.NotContains(t, n.Log(), "authentication failed", "a health check is no failed login")
	require.Contains(t, h.Run(t, h.Kcat("-L", "-b", n.Addr, "-X", "security.protocol=SSL", "-X", "ssl.ca.location="+stores+"ca.pem",
		"-X", "ssl.key.location="+stores+"server-aes.pem", "-X", "ssl.key.password=key-secret", "-X", "ssl.certificate.location="+stores+"server-aes.pem")), "1 brokers")
}
