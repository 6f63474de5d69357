package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

var errUnchecked = errors.New("the listener answers")

// ProbeNode checks that the configured node, on this machine, has joined its cluster and answers.
// For a lone node it also reports the partitions, which nothing else can see.
func ProbeNode(ctx context.Context, cfg *config.Broker) (Health, error) {
	if !cfg.IsBroker {
		peers := peer.NewClient(controllerDialer(cfg))
		defer peers.Close()
		s, err := askAt(ctx, peers, localAddress(*cfg.ControllerListener))
		if err == nil && !s.Joined {
			err = errors.New("it has not joined its cluster yet")
		}
		return Health{}, err
	}
	socket, err := probeConn(ctx, cfg)
	if errors.Is(err, errUnchecked) {
		return Health{}, nil
	}
	if err != nil {
		return Health{}, err
	}
	conn := protocol.NewConn(socket, "weir-health")
	request := kmsg.NewPtrMetadataRequest()
	request.Version = 12
	if !cfg.Alone() {
		request.Topics = []kmsg.MetadataRequestTopic{}
	}
	response, err := conn.RoundTrip(ctx, request)
	if err != nil {
		return Health{}, err // the connection is closed
	}
	var leaderless tally
	for _, topic := range response.(*kmsg.MetadataResponse).Topics {
		for _, p := range topic.Partitions {
			if p.Leader == metadata.None && topic.Topic != nil {
				leaderless.add(*topic.Topic, p.Partition)
			}
		}
	}
	return Health{Failures: leaderless.appendTo(nil, withoutLeader)}, conn.Close()
}

func localAddress(l config.Listener) string {
	if l.Host == "" || net.ParseIP(l.Host).IsUnspecified() {
		l.Host = "localhost"
	}
	return l.Address()
}

// probeConn connects to a listener of the node on this machine that serves Metadata to the prober.
// It returns errUnchecked if there is none but the node serves, as far as can be seen without credentials.
func probeConn(ctx context.Context, cfg *config.Broker) (net.Conn, error) {
	secret := secretOf(cfg)
	for _, l := range cfg.Listeners {
		if s := cfg.Security(l.Name); !secret.DialsPlain() || !s.TLS && s.Mechanisms == nil {
			return secret.Dial(ctx, localAddress(l))
		}
	}
	socket, err := secret.Dial(ctx, localAddress(cfg.Listeners[0]))
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }() // Nothing is left to send.
	if !cfg.Security(cfg.Listeners[0].Name).TLS {
		if _, err := protocol.NewConn(socket, "weir-health").RoundTrip(ctx, kmsg.NewPtrApiVersionsRequest()); err != nil {
			return nil, err
		}
		return nil, errUnchecked
	}
	// A node shakes hands only once it has joined. Hanging up half-way needs no certificate, and leaves nothing in its log.
	return nil, tls.Client(socket, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(tls.ConnectionState) error { // nothing is sent
		return errors.Join(socket.Close(), errUnchecked)
	}}).HandshakeContext(ctx)
}
