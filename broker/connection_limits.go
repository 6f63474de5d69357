package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weirmq/weir/config"
)

const resolveTimeout = 5 * time.Second

// connSet counts open connections.
type connSet struct {
	overrides hostLimits
	arrivals  pacer

	mu     sync.Mutex
	total  int
	byHost map[netip.Addr]int
}

// pacer spaces out new connections.
type pacer struct {
	mu       sync.Mutex
	arrivals *rate.Limiter
}

// wait returns once the rate allows one more connection, or ctx ends.
func (p *pacer) wait(ctx context.Context, perSecond int) {
	perSecond = max(perSecond, 1)
	p.mu.Lock()
	if p.arrivals == nil || p.arrivals.Burst() != perSecond {
		p.arrivals = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	}
	arrivals := p.arrivals
	p.mu.Unlock()
	_ = arrivals.Wait(ctx) // It fails only when the node stops, which ends the connection too.
}

// pace holds a listener to its own max.connection.creation.rate, and to the node's.
func (n *Node) pace(ctx context.Context, l *listener) {
	limits := n.config()
	if own, ok := limits.ListenerConnectionRate(l.name); ok {
		l.arrivals.wait(ctx, own)
	}
	if !l.spared {
		n.conns.arrivals.wait(ctx, limits.MaxConnectionCreationRate)
	}
}

func (s *connSet) admit(host netip.Addr, spared bool, limits *config.Broker) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total >= limits.MaxConnections && !spared {
		return fmt.Errorf("max.connections=%d is reached", limits.MaxConnections)
	}
	affordable := limits.MemoryShares().Connections
	if spared { // Clients may use this listener too, so it gets a margin and no exemption.
		affordable += affordable / 4
	}
	if int64(s.total) >= affordable {
		return fmt.Errorf("%d connections are all that memory.max.bytes=%d allows", s.total, limits.MemoryMaxBytes)
	}
	if s.total >= descriptorsForClients() {
		return fmt.Errorf("%d connections are all that the limit on open files allows; raise it with ulimit -n or LimitNOFILE", s.total)
	}
	setting, limit := "max.connections.per.ip", limits.MaxConnectionsPerIP
	if own, ok := s.overrides.resolved.Load().byAddress[host]; ok {
		setting, limit = "max.connections.per.ip.overrides", own
	}
	if s.byHost[host] >= limit {
		return fmt.Errorf("%s allows this address %d connections", setting, limit)
	}
	if s.byHost == nil {
		s.byHost = map[netip.Addr]int{}
	}
	s.total++
	s.byHost[host]++
	return nil
}

func (s *connSet) leave(host netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	if s.byHost[host]--; s.byHost[host] == 0 {
		delete(s.byHost, host)
	}
}

// hostLimits is max.connections.per.ip.overrides with its names resolved.
type hostLimits struct {
	resolving sync.Mutex
	resolved  atomic.Pointer[resolvedLimits]
}

type resolvedLimits struct {
	setting   []config.HostLimit
	byAddress map[netip.Addr]int
}

// update resolves the setting if it has changed. A host that cannot be resolved is left out.
func (h *hostLimits) update(ctx context.Context, limits *config.Broker) (err error) {
	h.resolving.Lock()
	defer h.resolving.Unlock()
	next := &resolvedLimits{setting: limits.MaxConnectionsPerIPOverrides}
	if last := h.resolved.Load(); last != nil && slices.Equal(last.setting, next.setting) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	next.byAddress = map[netip.Addr]int{}
	for _, limit := range next.setting {
		addresses, failure := net.DefaultResolver.LookupNetIP(ctx, "ip", limit.Host)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%w; correct max.connections.per.ip.overrides", failure))
		}
		for _, address := range addresses {
			next.byAddress[address.Unmap()] = limit.Connections
		}
	}
	h.resolved.Store(next)
	return err
}
