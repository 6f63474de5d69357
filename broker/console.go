package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/console"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/web"
)

const noWayToSignIn = "This cluster checks who its clients are, and this node has no SASL listener through which to sign you in. " +
	"Add one, or set console.listener.name to a listener where the console may act as ANONYMOUS."

// serveConsole gives the console no way in but a client listener, so it can do only what its user could.
func (n *Node) serveConsole(ctx context.Context, endpoints []metadata.Endpoint) (err error) {
	settings := n.static.Web()
	if settings.ConsoleAddress == config.NoAddress {
		return nil
	}
	name := cmp.Or(strings.ToUpper(settings.ConsoleListener), n.bestListenerForConsole())
	i := slices.IndexFunc(endpoints, func(e metadata.Endpoint) bool { return e.Listener == name })
	if i < 0 {
		return fmt.Errorf("console.listener.name=%s is not one of this node's client listeners", name)
	}
	own := config.Listener{Name: name, Host: endpoints[i].Host, Port: int(endpoints[i].Port)}
	options := console.Options{
		Server: own.Address(), Dial: n.consoleDialer(own, n.listeners[i].Addr().String()),
		Mechanisms: n.static.Security(name).Mechanisms, Hosts: settings.ConsoleHosts, Logger: n.log.Named("console"),
	}
	if n.static.Secured() && len(options.Mechanisms) == 0 && settings.ConsoleListener == "" {
		options.Refusal = noWayToSignIn
	}
	m := &n.monitoring
	m.console = console.New(options)
	m.consoleServer, err = n.serveHTTP(ctx, web.Options{Name: "console", Address: settings.ConsoleAddress, Handler: m.console})
	return err
}

// bestListenerForConsole prefers one that takes passwords, then one that hides them, then the one
// whose addresses every node can reach.
func (n *Node) bestListenerForConsole() string {
	merit := func(l config.Listener) (score int) {
		s := n.static.Security(l.Name)
		for _, holds := range []bool{len(s.Mechanisms) > 0, len(s.Mechanisms) > 0 && s.TLS, l.Name == n.static.InterBrokerListenerName} {
			if score *= 2; holds {
				score++
			}
		}
		return score
	}
	return slices.MaxFunc(n.static.Listeners, func(a, b config.Listener) int { return cmp.Compare(merit(a), merit(b)) }).Name
}

// consoleDialer reaches this node where it is bound, since inside a container its advertised address may lead nowhere.
func (n *Node) consoleDialer(own config.Listener, bound string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		if address == own.Address() {
			address = bound
		}
		dialer := &net.Dialer{Timeout: dialTimeout}
		if !n.static.Security(own.Name).TLS {
			return dialer.DialContext(ctx, network, address)
		}
		trust, err := n.consoleTLS(own.Name, host)
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{NetDialer: dialer, Config: trust}).DialContext(ctx, network, address)
	}
}

// consoleTLS trusts what the listener trusts, and the listener's own chain.
func (n *Node) consoleTLS(listener, host string) (*tls.Config, error) {
	get := n.config().ListenerSettings(listener, "")
	trust, err := security.ClientTLS(get)
	if err == nil && trust.RootCAs == nil {
		trust.RootCAs, err = x509.SystemCertPool()
	}
	if err != nil {
		return nil, err
	}
	for _, chain := range trust.Certificates {
		for _, der := range chain.Certificate {
			certificate, err := x509.ParseCertificate(der)
			if err != nil {
				return nil, err
			}
			trust.RootCAs.AddCert(certificate)
		}
	}
	// Without SASL the node's certificate would be the principal, which is often a super user.
	if len(n.static.Security(listener).Mechanisms) == 0 {
		trust.Certificates = nil
	}
	if trust.ServerName = host; get("ssl.endpoint.identification.algorithm") == "" {
		security.SkipHostCheck(trust)
	}
	return trust, nil
}
