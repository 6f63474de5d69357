package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	noSecret = "none"
	// minSecretLength matters because anyone who reaches a node sees a public key made from the secret.
	minSecretLength = 32

	setTheSecret = "Make one secret with `openssl rand -base64 32`, and add it to every node:\n  cluster.secret=<the secret>"
)

// ListenerSecurity is how a listener treats those who connect.
type ListenerSecurity struct {
	TLS        bool
	ClientAuth string   // none, requested or required
	Mechanisms []string // of SASL; nil if the listener has none
	Loopback   bool
	// NodesOnly turns away whoever does not prove cluster.secret.
	NodesOnly bool
	// OpenToNodes lets any caller act as a node, because the nodes have no way to tell.
	OpenToNodes bool
}

// Authenticates reports whether clients say who they are.
func (s ListenerSecurity) Authenticates() bool { return s.Mechanisms != nil || s.ClientAuth != "none" }

// Authentication holds the settings of that kind which are the same for every listener.
type Authentication struct {
	ClusterSecret   []string      `setting:"cluster.secret"`
	InitialUser     string        `setting:"sasl.scram.initial.user"`
	InitialPassword string        `setting:"sasl.scram.initial.password"`
	FailureDelay    time.Duration `setting:"connection.failed.authentication.delay.ms"`
}

// Authentication reads the settings of that name, which never change while a node runs.
func (b *Broker) Authentication() (a Authentication) {
	b.view().fill(&a)
	return a
}

// Security describes a client listener.
func (b *Broker) Security(listener string) ListenerSecurity {
	s := b.protocolOf(listener)
	if l := findListener(b.Listeners, listener); l != nil {
		s.Loopback = isLoopback(l.Host)
	}
	betweenNodes := !b.Alone() && listener == b.InterBrokerListenerName
	if b.demandsSecret() {
		s.NodesOnly = betweenNodes && !s.Authenticates() && b.authenticates() && b.view().get("inter.broker.listener.allow.anonymous") != "true"
	} else {
		s.OpenToNodes = betweenNodes && !b.HasAuthorizer() || !b.Secured() // checkSecurity has confined the first case to loopback.
	}
	return s
}

func (b *Broker) protocolOf(listener string) ListenerSecurity {
	protocol, get := b.protocols[listener], b.ListenerSettings(listener, "")
	s := ListenerSecurity{TLS: strings.HasSuffix(protocol, "SSL"), ClientAuth: "none"}
	if strings.HasPrefix(protocol, "SASL_") {
		s.Mechanisms = append([]string{}, splitList(get("sasl.enabled.mechanisms"))...)
	}
	// As in Kafka, the general ssl.client.auth is not meant for listeners that have SASL.
	if _, own := b.values.given(listenerPrefix + strings.ToLower(listener) + ".ssl.client.auth"); s.TLS && (own || s.Mechanisms == nil) {
		s.ClientAuth = strings.ToLower(get("ssl.client.auth"))
	}
	return s
}

// Secured reports whether some listener authenticates clients, or ACLs are enforced.
func (b *Broker) Secured() bool { return b.HasAuthorizer() || b.authenticates() }

func (b *Broker) authenticates() bool {
	return slices.ContainsFunc(b.Listeners, func(l Listener) bool { return b.protocolOf(l.Name).Authenticates() })
}

func (b *Broker) demandsSecret() bool {
	secrets := splitList(b.view().get("cluster.secret"))
	return len(secrets) > 0 && !slices.Contains(secrets, noSecret)
}

// checkSecurity refuses a node that has a way around its own authentication.
func (b *Broker) checkSecurity() error {
	if a := b.Authentication(); (a.InitialUser == "") != (a.InitialPassword == "") {
		return errors.New("only one of sasl.scram.initial.user and sasl.scram.initial.password is set; set both or neither")
	}
	if door := b.sideDoor(); door != "" {
		if b.IsSet("cluster.secret") {
			return fmt.Errorf("%s. Finish securing the nodes first: remove %s from cluster.secret", door, noSecret)
		}
		return fmt.Errorf("%s. %s", door, setTheSecret)
	}
	if b.Secured() && b.Etcd.Username == "" && b.Etcd.CertFile == "" && slices.ContainsFunc(b.Etcd.Endpoints, isRemoteEndpoint) {
		return errors.New("clients are checked, but anyone who reaches etcd.endpoints could change users and ACLs. " +
			"Make etcd demand credentials, and set etcd.cert.file and etcd.key.file, or etcd.username and etcd.password")
	}
	return nil
}

// sideDoor says why the nodes need a secret, if they lack one.
func (b *Broker) sideDoor() string {
	if b.Alone() || b.demandsSecret() {
		return ""
	}
	between := []string{b.controllerListenerName()}
	if b.IsBroker {
		between = append(between, b.InterBrokerListenerName)
	}
	for _, name := range between {
		if protocol := b.protocols[name]; protocol != plaintext {
			return fmt.Sprintf("nodes meet on listener %s, which uses %s. weir's nodes secure that with a shared secret, not with certificates or SASL", name, protocol)
		}
	}
	replication, access := findListener(b.Listeners, b.InterBrokerListenerName), b.Access()
	switch {
	case !b.Secured():
	case b.ControllerListener != nil && !isLoopback(b.ControllerListener.Host),
		slices.ContainsFunc(b.Voters, func(v Voter) bool { return !isLoopback(v.Host) }):
		return "clients are checked, but anyone who reaches a controller listener could change the cluster's metadata, users and ACLs included"
	case replication != nil && !isLoopback(replication.Host):
		return fmt.Sprintf("clients are checked, but anyone who reaches listener %s could read and write as a node", replication.Name)
	case b.IsBroker && b.HasAuthorizer() && b.ClusterExpectedSize > 1 && !access.AllowEveryoneIfNoACLFound && !slices.Contains(access.SuperUsers, "ANONYMOUS"):
		return "ACLs are enforced, so the nodes must prove who they are to replicate"
	}
	return ""
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func isRemoteEndpoint(endpoint string) bool {
	if _, address, hasScheme := strings.Cut(endpoint, "://"); hasScheme {
		if strings.HasPrefix(endpoint, "unix") {
			return false
		}
		endpoint = address
	}
	host, _, err := net.SplitHostPort(endpoint)
	return err != nil || !isLoopback(host)
}

// securityNotices point out what an operator may take for protection.
func (b *Broker) securityNotices() (notices []Notice) {
	add := func(warning bool, message string, names []string) {
		if len(names) > 0 {
			notices = append(notices, Notice{Warning: warning, Message: message, Settings: names})
		}
	}
	var open, closed []string
	for _, l := range b.Listeners {
		switch s := b.Security(l.Name); {
		case s.NodesOnly:
			closed = append(closed, l.Name)
		case s.Mechanisms == nil && s.ClientAuth != "required" && b.authenticates() && !b.HasAuthorizer():
			open = append(open, l.Name)
		}
	}
	add(true, "these listeners let anonymous clients do everything, although others authenticate; remove them, or set authorizer.class.name", open)
	add(false, "this listener authenticates no client, so it serves only nodes; inter.broker.listener.allow.anonymous=true opens it", closed)
	add(true, "these settings are for a client listener or mechanism that this node does not have", b.strayListenerSettings())
	return notices
}
