package broker

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// resource is something that has settings. A broker resource without a name stands for every broker.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

var scopes = map[kmsg.ConfigResourceType]config.Scope{
	kmsg.ConfigResourceTypeTopic:       config.ScopeTopic,
	kmsg.ConfigResourceTypeBroker:      config.ScopeBroker,
	kmsg.ConfigResourceTypeGroupConfig: config.ScopeGroup,
}

// guardedBy returns the resource whose ACLs cover r's settings.
func (r resource) guardedBy() acl.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return acl.Topic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return acl.Group(r.name)
	default:
		return acl.Cluster
	}
}

// checkResource refuses a resource that this node cannot answer for.
func (n *Node) checkResource(r resource) error {
	_, stored := scopes[r.kind]
	isNode := r.kind == kmsg.ConfigResourceTypeBroker || r.kind == kmsg.ConfigResourceTypeBrokerLogger
	switch {
	case r.kind == kmsg.ConfigResourceTypeClientMetrics:
		return protocol.Errorf(kerr.InvalidRequest, "weir does not collect client metrics")
	case !stored && !isNode:
		return protocol.Errorf(kerr.InvalidRequest, "unknown resource type %d", r.kind)
	case r.name == "" && r.kind != kmsg.ConfigResourceTypeBroker:
		return protocol.Errorf(kerr.InvalidRequest, "a resource of type %s needs a name", r.kind)
	case r.name != "" && isNode && r.name != strconv.Itoa(int(n.id)):
		return protocol.Errorf(kerr.InvalidRequest, "this is broker %d, not %.40q; send the request to that broker", n.id, r.name)
	}
	return nil
}

// edit is what AlterConfigs or IncrementalAlterConfigs asks of one resource, and how it ended.
type edit struct {
	resource
	changes []config.Change
	err     error
}

// applyEdits sets each edit's err. With replace, a resource loses every setting that its edit does not name.
func (n *Node) applyEdits(c *call, edits []edit, replace, validateOnly bool) {
	counts := map[resource]int{}
	for _, e := range edits {
		counts[e.resource]++
	}
	var stored []*edit
	for i := range edits {
		e := &edits[i]
		if e.err = n.authorize(c, acl.AlterConfigs, e.guardedBy()); e.err != nil {
			continue
		}
		if e.err = n.authorizeDeadLetters(c, e, replace); e.err != nil {
			continue
		}
		if e.err = n.checkEdit(e, counts[e.resource] > 1, replace); e.err != nil {
			continue
		}
		if e.kind == kmsg.ConfigResourceTypeBrokerLogger {
			e.err = n.alterLogLevel(e.changes, validateOnly)
		} else {
			stored = append(stored, e)
		}
	}
	if len(stored) > 0 {
		ctx, cancel := n.adminContext(c, 0)
		defer cancel()
		n.storeEdits(ctx, stored, replace, validateOnly)
	}
	if !validateOnly {
		n.auditEdits(c, edits)
	}
}

func (n *Node) checkEdit(e *edit, repeated, replace bool) error {
	switch {
	case repeated:
		return protocol.Errorf(kerr.InvalidRequest, "the request names this resource more than once")
	case replace && e.kind == kmsg.ConfigResourceTypeBrokerLogger:
		return protocol.Errorf(kerr.InvalidRequest, "only IncrementalAlterConfigs changes log levels")
	}
	if err := n.checkResource(e.resource); err != nil || e.kind != kmsg.ConfigResourceTypeBroker {
		return err
	}
	if err := n.checkStoreEdit(e, replace); err != nil || e.name == "" {
		return err
	}
	for _, change := range e.changes {
		if config.BelongsToCluster(change.Name) && change.Op != config.OpDelete {
			return protocol.Errorf(kerr.InvalidConfig, "%s cannot be set for one broker; set it for all brokers", change.Name)
		}
	}
	return nil
}

func (n *Node) storeEdits(ctx context.Context, edits []*edit, replace, validateOnly bool) {
	changes := make([]controller.ConfigChange, len(edits))
	for i, e := range edits {
		changes[i] = controller.ConfigChange{Scope: scopes[e.kind], Name: e.name, Changes: e.changes, Replace: replace}
	}
	results, failure := n.cluster.Controller().AlterConfigs(ctx, changes, validateOnly)
	for i, e := range edits {
		if e.err = itemError(failure, results, i); e.err != nil || validateOnly {
			continue
		}
		given := map[string]string{}
		for _, change := range e.changes {
			if change.Op != config.OpDelete {
				given[change.Name] = *change.Value
			}
		}
		n.logInert(scopes[e.kind], e.name, given)
	}
}
