package authentication

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func bare(mechanism, user string) h.Login {
	return h.Login{Listener: h.BareListener, Mechanism: mechanism, User: user}
}

func handshake(t *testing.T, conn *h.Conn, version int16, mechanism string) {
	t.Helper()
	h.RequireCode(t, nil, h.Do(t, conn, version, &kmsg.SASLHandshakeRequest{Mechanism: mechanism}).ErrorCode)
}

func authenticate(t *testing.T, conn *h.Conn, message string) *kmsg.SASLAuthenticateResponse {
	t.Helper()
	return h.Do(t, conn, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)})
}

// logIn returns the last reply of an exchange.
func logIn(t *testing.T, conn *h.Conn, mechanism sasl.Mechanism) *kmsg.SASLAuthenticateResponse {
	t.Helper()
	handshake(t, conn, 1, mechanism.Name())
	session, message, err := mechanism.Authenticate(context.Background(), "")
	for require.NoError(t, err); ; {
		reply := authenticate(t, conn, string(message))
		if reply.ErrorCode != 0 {
			return reply
		}
		if mechanism.Name() == "OAUTHBEARER" && len(reply.SASLAuthBytes) > 0 {
			return authenticate(t, conn, "\x01")
		}
		var done bool
		done, message, err = session.Challenge(reply.SASLAuthBytes)
		if require.NoError(t, err); done {
			return reply
		}
	}
}

func TestOnlyApiVersionsAndSASLAreServedBeforeAuthentication(t *testing.T) {
	s := shared(t)
	versions := h.Do(t, s.Connect(t, bare("", "")), 3, &kmsg.ApiVersionsRequest{ClientSoftwareName: "a", ClientSoftwareVersion: "1"})
	require.NotEmpty(t, versions.ApiKeys)
	for _, api := range versions.ApiKeys {
		if key := kmsg.Key(api.ApiKey); key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key.Request() == nil {
			continue
		}
		request := kmsg.RequestForKey(api.ApiKey)
		request.SetVersion(min(api.MaxVersion, request.MaxVersion()))
		conn := s.Connect(t, bare("", ""))
		_, err := conn.RoundTrip(request)
		require.ErrorIs(t, err, io.EOF, kmsg.NameForKey(api.ApiKey))
	}
}

func TestRequestInTheMiddleOfAnExchangeIsNotServed(t *testing.T) {
	conn := shared(t).Connect(t, bare("", ""))
	handshake(t, conn, 1, "SCRAM-SHA-256")
	require.Zero(t, authenticate(t, conn, "n,,n=admin,r=abc").ErrorCode)
	if reply, err := conn.RoundTrip(listBrokers()); err == nil { // Kafka sends an empty reply first.
		require.Empty(t, reply.(*kmsg.MetadataResponse).Brokers)
	}
	requireClosed(t, conn)
}

func TestUnknownMechanismGetsTheEnabledOnes(t *testing.T) {
	for version := range int16(2) {
		conn := shared(t).Connect(t, bare("", ""))
		reply := h.Do(t, conn, version, &kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"})
		h.RequireCode(t, kerr.UnsupportedSaslMechanism, reply.ErrorCode)
		require.ElementsMatch(t, h.Mechanisms, reply.SupportedMechanisms)
		requireClosed(t, conn)
	}
}

func TestHandshakeV0IsFollowedByBareTokens(t *testing.T) {
	s := shared(t)
	send := func(conn *h.Conn, message []byte) ([]byte, error) {
		_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
		require.NoError(t, err)
		return conn.ReadFrame()
	}
	for _, name := range h.Mechanisms {
		conn := s.Connect(t, bare("", ""))
		handshake(t, conn, 0, name)
		session, message, err := s.SASL(bare(name, h.Admin)).Authenticate(t.Context(), "")
		for done := false; !done; done, message, err = session.Challenge(message) {
			require.NoError(t, err)
			message, err = send(conn, message)
			require.NoError(t, err, name)
		}
		require.NoError(t, err)
		require.True(t, sees(t, conn, "any"), name)
	}
	conn := s.Connect(t, bare("", ""))
	handshake(t, conn, 0, "PLAIN")
	_, err := send(conn, []byte("\x00admin\x00wrong"))
	require.ErrorIs(t, err, io.EOF)
}

func TestWrongCredentialsGetKafkasWords(t *testing.T) {
	const invalid = "Authentication failed during authentication due to invalid credentials with SASL mechanism "
	s := shared(t)
	for _, c := range []struct{ mechanism, message, want string }{
		{"PLAIN", "\x00alice\x00wrong", "Authentication failed: Invalid username or password"},
		{"PLAIN", "\x00nobody\x00wrong", "Authentication failed: Invalid username or password"},
		{"PLAIN", "\x00\x00wrong", "Authentication failed: username not specified"},
		{"PLAIN", "\x00alice\x00", "Authentication failed: password not specified"},
		{"PLAIN", "alice", "Invalid SASL/PLAIN response: expected 3 tokens, got 1"},
		{"PLAIN", "admin\x00alice\x00" + h.PasswordOf("alice"), "Authentication failed: Client requested an authorization id that is different from username"},
		{"SCRAM-SHA-256", "n,a=admin,n=alice,r=abc", "Authentication failed: Client requested an authorization id that is different from username"},
		{"SCRAM-SHA-256", "n,,n=nobody,r=abc", invalid + "SCRAM-SHA-256"},
		{"SCRAM-SHA-256", "n,,n=alice,r=abc,tokenauth=true", invalid + "SCRAM-SHA-256"},
		{"SCRAM-SHA-512", "nonsense", invalid + "SCRAM-SHA-512"},
		{"OAUTHBEARER", "nonsense", invalid + "OAUTHBEARER"},
	} {
		conn := s.Connect(t, bare("", ""))
		handshake(t, conn, 1, c.mechanism)
		reply := authenticate(t, conn, c.message)
		h.RequireCode(t, kerr.SaslAuthenticationFailed, reply.ErrorCode, "%q", c.message)
		require.Equal(t, c.want, *reply.ErrorMessage)
		requireClosed(t, conn)
	}
}

// scramWithNonce proves the right password, over a final message whose nonce has been changed.
func scramWithNonce(t *testing.T, change func(client, issued string) string) int16 {
	const first, clientNonce = "n=alice,r=abc", "abc"
	conn := shared(t).Connect(t, bare("", ""))
	handshake(t, conn, 1, "SCRAM-SHA-256")
	challenge := string(authenticate(t, conn, "n,,"+first).SASLAuthBytes)
	fields := strings.Split(challenge, ",")
	salt, err := base64.StdEncoding.DecodeString(fields[1][2:])
	require.NoError(t, err)
	salted, err := pbkdf2.Key(sha256.New, h.PasswordOf("alice"), salt, 4096, sha256.Size)
	require.NoError(t, err)
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	final, proof := "c=biws,r="+change(clientNonce, fields[0][2:]), sign(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, sign(stored[:], first+","+challenge+","+final))
	return authenticate(t, conn, final+",p="+base64.StdEncoding.EncodeToString(proof)).ErrorCode
}

func TestSCRAMNonceMustBeTheOneIssued(t *testing.T) {
	h.RequireCode(t, nil, scramWithNonce(t, func(_, issued string) string { return issued }))
	for name, change := range map[string]func(client, issued string) string{
		"the client's alone": func(client, _ string) string { return client },
		"another prefix":     func(_, issued string) string { return "xyz" + issued },
		"a suffix":           func(client, issued string) string { return issued + client },
		"repeated twice":     func(client, issued string) string { return client + client + issued },
	} {
		h.RequireCode(t, kerr.SaslAuthenticationFailed, scramWithNonce(t, change), name)
	}
	t.Run("as librdkafka before 2.6.1 repeats it", func(t *testing.T) {
		h.WeirOnly(t, "Kafka 4 turns those clients away")
		h.RequireCode(t, nil, scramWithNonce(t, func(client, issued string) string { return client + issued }))
	})
}

func offerToken(t *testing.T, s *h.Secured, token string) *kmsg.SASLAuthenticateResponse {
	login := h.Login{Listener: h.BareListener, Mechanism: "OAUTHBEARER", Secret: token}
	return logIn(t, s.Connect(t, login), s.SASL(login))
}

func TestTokensAreChecked(t *testing.T) {
	s := shared(t)
	good := strings.Split(s.Signer.Token("alice", nil), ".")
	forged := strings.Split(s.Signer.Token(h.Admin, nil), ".")
	for name, token := range map[string]string{
		"another issuer":   s.Signer.Token("alice", map[string]any{"iss": "other"}),
		"another audience": s.Signer.Token("alice", map[string]any{"aud": "other"}),
		"no audience":      s.Signer.Token("alice", map[string]any{"aud": nil}),
		"expired":          s.Signer.Token("alice", map[string]any{"exp": time.Now().Add(-time.Minute).Unix()}),
		"no expiry":        s.Signer.Token("alice", map[string]any{"exp": nil}),
		"not yet valid":    s.Signer.Token("alice", map[string]any{"nbf": time.Now().Add(time.Hour).Unix()}),
		"no user":          s.Signer.Token("", nil),
		"another key":      h.NewSigner().Token("alice", nil),
		"changed claims":   good[0] + "." + forged[1] + "." + good[2],
		"unsigned":         base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".",
	} {
		h.RequireCode(t, kerr.SaslAuthenticationFailed, offerToken(t, s, token).ErrorCode, name)
	}
	reply := offerToken(t, s, s.Signer.Token("alice", map[string]any{"aud": []string{"other", h.TokenAudience}}))
	h.RequireCode(t, nil, reply.ErrorCode)
	require.InDelta(t, time.Hour.Milliseconds(), reply.SessionLifetimeMillis, float64(h.Patience.Milliseconds()), "the session ends with the token")
}

func TestKeysAreFetchedAndRenewed(t *testing.T) {
	h.WeirOnly(t, "Kafka does not start while the keys cannot be fetched")
	var served atomic.Pointer[string]
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if keys := served.Load(); keys != nil {
			_, _ = io.WriteString(w, *keys) // A failure shows as a refused login.
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer provider.Close()
	s := h.StartSecured(t, h.Options{Props: h.Props{
		"sasl.oauthbearer.jwks.endpoint.url": provider.URL, "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": "1",
		"sasl.oauthbearer.jwks.endpoint.refresh.ms": "50", "sasl.oauthbearer.sub.claim.name": "email", "sasl.oauthbearer.clock.skew.seconds": "3600",
		"sasl.oauthbearer.expected.issuer": "", "sasl.oauthbearer.allow.unverified.issuer": "true",
		"sasl.oauthbearer.expected.audience": "", "sasl.oauthbearer.allow.unverified.audience": "true",
	}})
	claims := map[string]any{"email": "alice", "iss": "any", "aud": "any", "exp": time.Now().Add(-time.Minute).Unix()}
	accepts := func(signer h.Signer) bool { return offerToken(t, s, signer.Token("", claims)).ErrorCode == 0 }
	require.False(t, accepts(s.Signer))
	served.Store(new(s.Signer.JWKS()))
	h.Until(t, "the first key", func() bool { return accepts(s.Signer) })

	next := h.NewSigner()
	served.Store(new(next.JWKS()))
	h.Until(t, "the first key to be withdrawn", func() bool { return !accepts(s.Signer) })
	require.True(t, accepts(next))

	served.Store(nil)
	failures := func() int { return strings.Count(s.Node(1).Log(), "cannot fetch the keys") }
	before := failures()
	h.Until(t, "a fetch to fail", func() bool {
		require.True(t, accepts(next), "keys outlast the provider")
		return failures() > before
	})
}

func TestSessionsAreRenewedOrEnd(t *testing.T) {
	s := shared(t)
	login := h.Login{Listener: h.SASLListener, Mechanism: "SCRAM-SHA-512", User: "alice"}
	open := func() *h.Conn {
		conn := s.Connect(t, login)
		require.EqualValues(t, 4000, logIn(t, conn, s.SASL(login)).SessionLifetimeMillis)
		return conn
	}
	renewed := open()
	lapsing := open()
	h.Until(t, "the session that is not renewed to end", func() bool {
		_, err := lapsing.RoundTrip(listBrokers())
		return err != nil
	})
	h.RequireCode(t, nil, logIn(t, renewed, s.SASL(login)).ErrorCode)
	require.Len(t, h.Do(t, renewed, 12, listBrokers()).Brokers, 3)

	other := open()
	login.User = h.Admin
	h.RequireCode(t, kerr.SaslAuthenticationFailed, logIn(t, other, s.SASL(login)).ErrorCode)
	requireClosed(t, other)
}

func TestStrangersGetLittleRoomAndTime(t *testing.T) {
	h.WeirOnly(t, "Kafka has no deadline for authentication")
	s := h.StartSecured(t, h.Options{Props: h.Props{"connections.max.idle.ms": "3000", "sasl.server.max.receive.size": "2000"}})
	large := s.Connect(t, bare("", ""))
	_, err := large.Write(binary.BigEndian.AppendUint32(nil, 2001))
	require.NoError(t, err)
	h.Until(t, "the large frame to be refused", func() bool { return strings.Contains(s.Node(1).Log(), "sasl.server.max.receive.size=2000") })

	member := s.Connect(t, bare("", ""))
	logIn(t, member, s.SASL(bare("PLAIN", h.Admin)))
	require.True(t, sees(t, member, strings.Repeat("a", 3000)), "the limit ends with the login")

	silent, busy := h.Connect(t, s.Addrs(h.TLSListener)[0]), s.Connect(t, bare("", ""))
	h.Until(t, "the connection that keeps talking to be closed", func() bool {
		_, err := busy.RoundTrip(&kmsg.ApiVersionsRequest{})
		return err != nil
	})
	_, err = silent.ReadFrame()
	require.ErrorIs(t, err, io.EOF)
}

func TestFirstUserAndJAASFileOnALoneNode(t *testing.T) {
	h.WeirOnly(t, "Kafka gets its first user from kafka-storage")
	jaas := h.TempFile(t, "\uFEFF// users\r\nsasl_plaintext.KafkaServer {\r\n org.apache.kafka.common.security.plain.PlainLoginModule required\r\n user_dave=\"pw\";\r\n};\r\n")
	c := h.Start(t, h.Options{NoStart: true, Env: []string{"KAFKA_OPTS=-Dx=y -D" + "java.security.auth.login.config=" + jaas}})
	n := c.Node(1)
	n.Props = h.Props{
		"log.dirs": n.LogDirs[0], "listeners": "SASL_PLAINTEXT://" + n.Addr, "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
		"sasl.scram.initial.user": "root", "sasl.scram.initial.password": "first",
	}
	start := func() {
		require.NoError(t, n.Spawn())
		h.Eventually(t, "the node to be healthy", func() error {
			_, err := h.Output(h.WeirCommand("cluster", "health", "--local", n.PropertiesFile()))
			return err
		})
	}
	root := func(password string) sasl.Mechanism {
		return scram.Auth{User: "root", Pass: password}.AsSha512Mechanism()
	}
	start()
	conn := h.Connect(t, n.Addr)
	handshake(t, conn, 1, "PLAIN")
	h.RequireCode(t, nil, authenticate(t, conn, "\x00dave\x00pw").ErrorCode)

	changed, err := kadm.NewClient(c.Client(t, kgo.SASL(root("first")))).AlterUserSCRAMs(h.Context(t), nil,
		[]kadm.UpsertSCRAM{{User: "root", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "second"}})
	require.NoError(t, err)
	require.NoError(t, changed.Error())
	require.NoError(t, n.Stop())
	start()
	h.RequireCode(t, kerr.SaslAuthenticationFailed, logIn(t, h.Connect(t, n.Addr), root("first")).ErrorCode)
	h.RequireCode(t, nil, logIn(t, h.Connect(t, n.Addr), root("second")).ErrorCode)

	require.NoError(t, n.Stop())
	require.NoError(t, os.Remove(jaas))
	require.Contains(t, refusalOf(t, n), "the JAAS file")
}
