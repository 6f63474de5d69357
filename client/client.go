// Package client connects to weir or Kafka as an ordinary client, for the command line and the console.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// DefaultServer is where a node with no settings listens.
const DefaultServer = "127.0.0.1:9092"

// Target is a cluster and the way to connect to it.
type Target struct {
	Servers []string
	Unused  []string // the properties that have no effect, sorted
	options []kgo.Opt
}

// NewTarget reads Kafka's client properties. servers, a comma-separated list, beats bootstrap.servers.
func NewTarget(servers string, given map[string]string) (*Target, error) {
	p := newProperties(given)
	if listed := p.get("bootstrap.servers"); servers == "" {
		servers = listed
	}
	t := new(Target)
	for _, server := range strings.FieldsFunc(servers, func(r rune) bool { return r == ',' || r == ' ' }) {
		if _, address, named := strings.Cut(server, "://"); named { // Kafka allows a listener's name here and ignores it
			server = address
		}
		t.Servers = append(t.Servers, server)
	}
	if len(t.Servers) == 0 {
		if servers != "" {
			return nil, fmt.Errorf("%q names no server; write HOST:PORT", servers)
		}
		t.Servers = []string{DefaultServer}
	}
	options, err := p.options()
	if err != nil {
		return nil, err
	}
	t.options = append([]kgo.Opt{
		kgo.SeedBrokers(t.Servers...),
		kgo.ClientID("weir"),
		kgo.DisableClientMetrics(),
		// kgo's own pauses suit a service. Here a person waits, and elections take milliseconds.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(failures int) time.Duration { return min(5*time.Millisecond<<min(failures, 8), time.Second) }),
	}, options...)
	t.Unused, err = p.unused()
	return t, err
}

// Options returns what kgo needs to reach the cluster, followed by more.
func (t *Target) Options(more ...kgo.Opt) []kgo.Opt {
	return append(t.options[:len(t.options):len(t.options)], more...)
}

// Connect returns a client that one of the servers has answered. It tries each once, so a wrong
// address or password fails at once and with its cause. The caller closes the client.
func (t *Target) Connect(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	cl, err := kgo.NewClient(t.Options(more...)...)
	if err != nil {
		return nil, err
	}
	if err = cl.Ping(ctx); err == nil {
		return cl, nil
	}
	cl.Close()
	servers := strings.Join(t.Servers, ",")
	if Denied(err) {
		return nil, fmt.Errorf("cannot sign in at %s: %w", servers, err)
	}
	if ctx.Err() != nil {
		err = errors.New("nothing answered in time")
	}
	advice := "check that security.protocol and the ssl and sasl properties fit the listener"
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" || ctx.Err() != nil {
		advice = "check that a broker runs there, or name another"
	}
	return nil, fmt.Errorf("%w at %s: %w; %s", ErrUnreachable, servers, err, advice)
}
