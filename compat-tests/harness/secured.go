package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The client listeners of a secured cluster.
const (
	TLSListener  = "TLS"  // TLS alone, so its clients are ANONYMOUS
	MTLSListener = "MTLS" // mutual TLS; it is Node.Addr, and the brokers replicate over it
	SASLListener = "SASL" // TLS and every mechanism
	BareListener = "BARE" // every mechanism, without TLS
)

// Admin is a secured cluster's super user. It and Users can log in in every way, with PasswordOf.
const Admin = "admin"

// Users have no rights until a test grants some.
var Users = []string{"alice", "bob"}

// Mechanisms are those that a secured cluster offers.
var Mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}

// PasswordOf returns a user's password.
func PasswordOf(user string) string { return user + "-password" }

const kafkaSecurity = "org.apache.kafka.common.security."

// Secured is a cluster of combined nodes without a plaintext listener, with ACLs on. The methods of
// Cluster that connect do not work on it.
type Secured struct {
	*Cluster
	Authority Identity
	Signer    Signer
	addrs     map[string][]string
}

// LaunchSecured starts a secured weir or Kafka. Options.Props override its settings. The caller closes it.
func LaunchSecured(options Options) (*Secured, error) {
	start := !options.NoStart
	options.NoStart = true
	c, err := Launch(options)
	if err != nil {
		return nil, err
	}
	s, err := c.secured(start)
	if err != nil {
		return nil, errors.Join(err, errors.New(c.Logs()), c.Close())
	}
	return s, nil
}

// StartSecured is to LaunchSecured what Start is to Launch.
func StartSecured(t testing.TB, options Options) *Secured {
	t.Helper()
	start := !options.NoStart
	options.NoStart = true
	s, err := Start(t, options).secured(start)
	require.NoError(t, err)
	return s
}

func (c *Cluster) secured(start bool) (*Secured, error) {
	s := &Secured{Cluster: c, Authority: NewAuthority(), Signer: NewSigner(), addrs: map[string][]string{}}
	if err := s.secure(); err != nil || !start {
		return s, err
	}
	return s, s.Start()
}

// File returns the path of one of the cluster's files: ca.pem, node.pem or jwks.json.
func (s *Secured) File(name string) string { return filepath.Join(s.dir, name) }

func (s *Secured) write(name, content string) string {
	if err := os.WriteFile(s.File(name), []byte(content), 0o600); err != nil {
		panic(err) // The folder is the cluster's own, and has just been written to.
	}
	return s.File(name)
}

func (s *Secured) secure() error {
	keys, plainUsers := "file:"+s.write("jwks.json", s.Signer.JWKS()), ""
	for _, user := range append([]string{Admin}, Users...) {
		plainUsers += fmt.Sprintf(` user_%s="%s"`, user, PasswordOf(user))
	}
	shared := Props{
		"listener.security.protocol.map":            "TLS:SSL,MTLS:SSL,SASL:SASL_SSL,BARE:SASL_PLAINTEXT,CONTROLLER:SSL",
		"inter.broker.listener.name":                MTLSListener,
		"authorizer.class.name":                     StandardAuthorizer,
		"super.users":                               "User:node;User:" + Admin,
		"ssl.keystore.type":                         "PEM",
		"ssl.keystore.location":                     s.write("node.pem", s.Authority.Issue(pkix.Name{CommonName: "node"}).PEM()),
		"ssl.truststore.type":                       "PEM",
		"ssl.truststore.location":                   s.write("ca.pem", s.Authority.CertificatePEM()),
		"ssl.client.auth":                           "required",
		"listener.name.tls.ssl.client.auth":         "none",
		"ssl.principal.mapping.rules":               "RULE:^CN=([a-z]+)$/$1/,DEFAULT",
		"sasl.enabled.mechanisms":                   strings.Join(Mechanisms, ","),
		"sasl.oauthbearer.jwks.endpoint.url":        keys,
		"sasl.oauthbearer.expected.issuer":          TokenIssuer,
		"sasl.oauthbearer.expected.audience":        TokenAudience,
		"connection.failed.authentication.delay.ms": "0",
	}
	for _, prefix := range []string{"listener.name.sasl.", "listener.name.bare."} {
		maps.Copy(shared, Props{
			prefix + "plain.sasl.jaas.config":                         kafkaSecurity + "plain.PlainLoginModule required" + plainUsers + ";",
			prefix + "scram-sha-256.sasl.jaas.config":                 kafkaSecurity + "scram.ScramLoginModule required;",
			prefix + "scram-sha-512.sasl.jaas.config":                 kafkaSecurity + "scram.ScramLoginModule required;",
			prefix + "oauthbearer.sasl.jaas.config":                   kafkaSecurity + "oauthbearer.OAuthBearerLoginModule required;",
			prefix + "oauthbearer.sasl.server.callback.handler.class": kafkaSecurity + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		})
	}
	if s.Broker == Weir {
		shared["cluster.secret"] = rand.Text() + rand.Text()
	}
	for _, n := range s.Nodes {
		var listeners []string
		for _, name := range []string{MTLSListener, TLSListener, SASLListener, BareListener} {
			addr := n.Addr
			if name != MTLSListener {
				var err error
				if addr, err = FreeAddr(); err != nil {
					return err
				}
			}
			listeners, s.addrs[name] = append(listeners, name+"://"+addr), append(s.addrs[name], addr)
		}
		maps.Copy(n.Props, shared)
		n.Props["advertised.listeners"] = strings.Join(listeners, ",")
		n.Props["listeners"] = n.Props["advertised.listeners"] + ",CONTROLLER://" + n.ControllerAddr
		maps.Copy(n.Props, s.options.Props)
		n.Env = append(n.Env, AllowJavaURLs(keys))
	}
	return nil
}

// AllowJavaURLs returns the variable without which Kafka's Java code reads no token or key from these URLs.
func AllowJavaURLs(urls ...string) string {
	return "JAVA_TOOL_OPTIONS=-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + strings.Join(urls, ",")
}

// Addrs returns every node's address on a listener.
func (s *Secured) Addrs(listener string) []string { return s.addrs[listener] }

// Start runs the stopped nodes, and waits until each knows all brokers and the SCRAM users.
func (s *Secured) Start() error {
	for _, n := range s.Nodes {
		if !n.alive() {
			if err := n.Spawn(); err != nil {
				return err
			}
		}
	}
	client, err := kgo.NewClient(append(s.FranzGo(Login{Listener: MTLSListener, User: Admin}), kgo.RequestRetries(0))...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 3*Patience)
	defer cancel()
	for i, seed := range client.SeedBrokers() {
		err := Poll(Patience, func() error {
			if slices.ContainsFunc(s.Nodes, func(n *Node) bool { return !n.alive() }) {
				return fmt.Errorf("%w: a node exited", errGiveUp)
			}
			return s.prepared(ctx, seed, kadm.NewClient(client), i == 0)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Secured) prepared(ctx context.Context, node *kgo.Broker, admin *kadm.Client, create bool) error {
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, node)
	if err != nil || len(metadata.Brokers) < len(s.Nodes) {
		return cmp.Or(err, errors.New("a broker is missing"))
	}
	known, err := new(kmsg.DescribeUserSCRAMCredentialsRequest).RequestWith(ctx, node)
	if err != nil {
		return err
	}
	var missing error
	for _, user := range append([]string{Admin}, Users...) {
		if slices.ContainsFunc(known.Results, func(r kmsg.DescribeUserSCRAMCredentialsResponseResult) bool {
			return r.User == user && len(r.CredentialInfos) == 2
		}) {
			continue
		}
		missing = errors.Join(missing, errors.New("the node does not know "+user))
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			if create {
				_, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: PasswordOf(user)}})
				missing = errors.Join(missing, err)
			}
		}
	}
	return missing
}
