package harness

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Login is one way into a secured cluster.
type Login struct {
	Listener  string
	Mechanism string // on the SASL and BARE listeners
	User      string
	Secret    string // a password or token in place of the user's own
}

// Logins returns TLS, mutual TLS, and each mechanism over TLS.
func Logins(user string) []Login {
	logins := []Login{{Listener: TLSListener}, {Listener: MTLSListener, User: user}}
	for _, mechanism := range Mechanisms {
		logins = append(logins, Login{Listener: SASLListener, Mechanism: mechanism, User: user})
	}
	return logins
}

func (l Login) String() string { return cmp.Or(l.Mechanism, l.Listener) }

func (l Login) protocol() string {
	return cmp.Or(map[string]string{SASLListener: "SASL_SSL", BareListener: "SASL_PLAINTEXT"}[l.Listener], "SSL")
}

func (s *Secured) secretOf(l Login) string {
	if l.Mechanism == "OAUTHBEARER" && l.Secret == "" {
		return s.Signer.Token(l.User, nil)
	}
	return cmp.Or(l.Secret, PasswordOf(l.User))
}

func (s *Secured) certificateOf(l Login) Identity {
	return s.Authority.Issue(pkix.Name{CommonName: l.User})
}

// TLS returns a login's side of TLS, or nil if its listener has none.
func (s *Secured) TLS(l Login) *tls.Config {
	switch l.Listener {
	case BareListener:
		return nil
	case MTLSListener:
		return s.Authority.Trusting(s.certificateOf(l))
	}
	return s.Authority.Trusting()
}

// SASL returns a login's side of SASL, or nil if it has none.
func (s *Secured) SASL(l Login) sasl.Mechanism {
	switch secret := s.secretOf(l); l.Mechanism {
	case "PLAIN":
		return plain.Auth{User: l.User, Pass: secret}.AsMechanism()
	case "SCRAM-SHA-256":
		return scram.Auth{User: l.User, Pass: secret}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: l.User, Pass: secret}.AsSha512Mechanism()
	case "OAUTHBEARER":
		return oauth.Auth{Token: secret}.AsMechanism()
	}
	return nil
}

// FranzGo returns a login's options for franz-go, with the seed brokers.
func (s *Secured) FranzGo(l Login) []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(s.Addrs(l.Listener)...)}
	if config := s.TLS(l); config != nil {
		options = append(options, kgo.DialTLSConfig(config))
	}
	if mechanism := s.SASL(l); mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options
}

// Client returns a franz-go client that is closed with the test.
func (s *Secured) Client(t testing.TB, l Login, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(s.FranzGo(l), options...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// Connect opens a connection to node 1 that has done TLS, if its listener has that, but no SASL.
func (s *Secured) Connect(t testing.TB, l Login) *Conn {
	t.Helper()
	return ConnectTLS(t, s.Addrs(l.Listener)[0], s.TLS(l))
}

// ConnectTLS is Connect with TLS, unless config is nil. The first request shakes hands.
func ConnectTLS(t testing.TB, addr string, config *tls.Config) *Conn {
	t.Helper()
	conn := Connect(t, addr)
	if config != nil {
		conn.Conn = quietTLS{tls.Client(conn.Conn, config)}
	}
	return conn
}

// quietTLS closes without a farewell, which fails if the broker has hung up.
type quietTLS struct{ *tls.Conn }

func (c quietTLS) Close() error { return c.NetConn().Close() }

// TokenURL is where JavaProperties keeps a user's token. See AllowJavaURLs.
func (s *Secured) TokenURL(user string) string { return "file:" + s.File(user+".token") }

// JavaProperties returns a file of a login's settings for Java clients and Kafka's tools.
func (s *Secured) JavaProperties(l Login) string {
	p := Props{"ssl.truststore.type": "PEM", "ssl.truststore.location": s.File("ca.pem")}
	credentials := fmt.Sprintf(` required username="%s" password="%s";`, l.User, s.secretOf(l))
	switch {
	case l.Listener == MTLSListener:
		p["ssl.keystore.type"], p["ssl.keystore.location"] = "PEM", s.write(rand.Text(), s.certificateOf(l).PEM())
	case l.Mechanism == "PLAIN":
		p["sasl.jaas.config"] = kafkaSecurity + "plain.PlainLoginModule" + credentials
	case l.Mechanism == "OAUTHBEARER":
		s.write(l.User+".token", s.secretOf(l))
		p["sasl.jaas.config"] = kafkaSecurity + "oauthbearer.OAuthBearerLoginModule required;"
		p["sasl.login.callback.handler.class"] = kafkaSecurity + "oauthbearer.OAuthBearerLoginCallbackHandler"
		p["sasl.oauthbearer.token.endpoint.url"] = s.TokenURL(l.User)
	case l.Mechanism != "":
		p["sasl.jaas.config"] = kafkaSecurity + "scram.ScramLoginModule" + credentials
	}
	return s.clientFile(l, p)
}

// LibrdkafkaProperties returns a file of a login's settings for librdkafka. For OAUTHBEARER, the
// program must give sasl.password to the library as the token.
func (s *Secured) LibrdkafkaProperties(l Login) string {
	p := Props{"ssl.ca.location": s.File("ca.pem")}
	if l.Listener == MTLSListener {
		own := s.write(rand.Text(), s.certificateOf(l).PEM())
		p["ssl.key.location"], p["ssl.certificate.location"] = own, own
	} else if l.Mechanism != "" {
		p["sasl.username"], p["sasl.password"] = l.User, s.secretOf(l)
	}
	return s.clientFile(l, p)
}

func (s *Secured) clientFile(l Login, p Props) string {
	p["bootstrap.servers"], p["security.protocol"], p["client.id"] = strings.Join(s.Addrs(l.Listener), ","), l.protocol(), l.String()
	if l.Mechanism != "" {
		p["sasl.mechanism"] = l.Mechanism
	}
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&file, "%s=%s\n", key, p[key])
	}
	return s.write(rand.Text(), file.String())
}
