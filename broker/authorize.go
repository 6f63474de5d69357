package broker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/quota"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
	"github.com/weirmq/weir/security/audit"
)

// access is what decides who may do what, and how much. Without an authorizer, acls and audit are nil.
type access struct {
	acls       *acl.Authorizer
	audit      *audit.Log
	superUsers []security.Principal
	quotas     *quota.Table
	throttled  [quota.Kinds]atomic.Int64
	denials    atomic.Int64
}

// openAccess returns local, extended so that each image's ACLs and quotas are in force before the rest of it.
// The node serves nobody until it has joined, which is after its first image.
func (n *Node) openAccess(local cluster.Local) cluster.Local {
	settings := n.static.Access()
	n.superUsers, n.quotas = mapped(settings.SuperUsers, security.User), quota.NewTable(settings)
	if n.static.HasAuthorizer() {
		n.acls, n.audit = acl.New(settings.AllowEveryoneIfNoACLFound), audit.New(n.log, time.Now)
		n.coordinating.start(n.countDenials)
	}
	n.monitoring.registry.Add("access", n.collectAccess)
	return accessFirst{local, n}
}

func (n *Node) collectAccess(_ context.Context, s *metrics.Scrape) {
	s.Counter("weir_authorization_denials_total", "Operations refused for want of a right.", float64(n.denials.Load()))
	for kind := range quota.Kinds {
		s.Counter("weir_throttled_total", "Requests or connections that a quota held back.", float64(n.throttled[kind].Load()), "quota", kind.String())
	}
}

type accessFirst struct {
	cluster.Local
	node *Node
}

func (a accessFirst) Apply(image *metadata.Image, brokerEpoch int64) {
	err := a.node.quotas.SetImage(image)
	if a.node.acls != nil {
		err = errors.Join(err, a.node.acls.SetImage(image))
	}
	if err != nil {
		a.node.die(err)
	}
	a.Local.Apply(image, brokerEpoch)
}

func (n *Node) countDenials(ctx context.Context) {
	for ctx.Err() == nil {
		async.Sleep(ctx, audit.Period)
		n.audit.EndPeriod()
	}
}

func (c *call) subject() acl.Subject { return acl.Subject{Principal: c.principal(), Host: c.host} }

// unrestricted reports whether the caller may do everything.
func (c *call) unrestricted(n *Node) bool {
	return c.fromNode() || n.acls == nil && c.mayActAsNode() || slices.Contains(n.superUsers, c.principal())
}

// operations returns what the caller may do to a resource, as replies report it.
func (n *Node) operations(c *call, resource acl.Resource) acl.Operations {
	allowed := resource.Supported()
	switch {
	case c.unrestricted(n):
	case n.acls == nil:
		allowed &^= 1 << acl.ClusterAction // Being let in does not make a client a node.
	default:
		allowed = n.acls.Allowed(c.subject(), resource)
	}
	if c.mayActAsNode() {
		allowed |= 1 << acl.ClusterAction
	}
	return allowed
}

// authorizedOperations is the field of that name in replies.
func (n *Node) authorizedOperations(c *call, resource acl.Resource) int32 {
	return int32(n.operations(c, resource) & resource.Supported())
}

// may reports whether the caller may do op to the resource, and leaves no trace.
func (n *Node) may(c *call, op acl.Operation, resource acl.Resource) bool {
	if n.acls == nil && op != acl.ClusterAction {
		return true
	}
	return n.operations(c, resource).Has(op)
}

// authorize returns Kafka's error, and records the denial, unless the caller may do op to the resource.
func (n *Node) authorize(c *call, op acl.Operation, resource acl.Resource) error {
	if n.may(c, op, resource) {
		return nil
	}
	n.denied(c, op, resource)
	return resource.Denial()
}

func (n *Node) denied(c *call, op acl.Operation, resource acl.Resource) {
	if n.denials.Add(1); n.audit != nil {
		n.audit.Denied(c.audited(), op, resource)
	}
}

func (c *call) audited() audit.Request {
	return audit.Request{Subject: c.subject(), Listener: c.listenerName, ClientID: c.clientID(), API: kmsg.NameForKey(c.header.Key)}
}

// topicsFor returns the topics to which the caller may do op, for work that outlasts a request.
func (n *Node) topicsFor(c *call, op acl.Operation) acl.View {
	if n.acls == nil || c.unrestricted(n) {
		return acl.View{}
	}
	return n.acls.View(c.subject(), op)
}

// authorizeAll splits items into those to which the caller may do op, and the rest.
func authorizeAll[T any](n *Node, c *call, op acl.Operation, items []T, resource func(T) acl.Resource) (allowed, denied []T) {
	if n.acls == nil {
		return items, nil
	}
	allowed = items[:0:0] // Empty, which some requests tell from null.
	for _, item := range items {
		if n.authorize(c, op, resource(item)) == nil {
			allowed = append(allowed, item)
		} else {
			denied = append(denied, item)
		}
	}
	return allowed, denied
}
