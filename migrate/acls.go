package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/security/acl"
)

// ACL is a rule that is carried. It names one topic or group.
type ACL struct {
	Permission string `json:"permission"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  string `json:"operation"`
	Type       string `json:"type"`
	Name       string `json:"name"`
}

func describeACL(b acl.Binding) string {
	return fmt.Sprintf("%s %s from %s to %s %s %s", b.Permission, b.Principal, b.Host, b.Operation, b.Type, b.Name)
}

// rules are the ACLs to carry, by what they name.
type rules map[acl.Resource][]acl.Binding

func covers(resource acl.Resource) *acl.Filter {
	filter := acl.Everything
	filter.Type, filter.Name, filter.Kind = resource.Type, &resource.Name, kmsg.ACLResourcePatternTypeMatch
	return &filter
}

// narrowACLs turns each binding that applies to a resource into one that names it alone, so that a
// prefix or wildcard gives no right to anything else here.
func narrowACLs(bindings []acl.Binding, resources []acl.Resource) (carried rules, notes []string) {
	carried, used := rules{}, make([]bool, len(bindings))
	for _, resource := range resources {
		filter, widens := covers(resource), resource.Name == "*"
		for i, b := range bindings {
			if !filter.Matches(&b) {
				continue
			}
			used[i], b.Pattern = true, acl.Pattern{Resource: resource, Kind: kmsg.ACLResourcePatternTypeLiteral}
			if err := b.Validate(); err != nil {
				notes = append(notes, fmt.Sprintf("the ACL %s is not carried: %v", describeACL(b), err))
				widens = widens || b.Permission != kmsg.ACLPermissionTypeAllow
			} else if !slices.Contains(carried[resource], b) {
				carried[resource] = append(carried[resource], b)
			}
		}
		if widens && len(carried[resource]) > 0 {
			notes = append(notes, fmt.Sprintf("no ACL of %s %s is carried: they would allow more than they do at the source", resource.Type, resource.Name))
			delete(carried, resource)
		}
	}
	others := map[string]int{}
	for i, b := range bindings {
		if !used[i] {
			others[b.Type.String()]++
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(others)) {
		notes = append(notes, fmt.Sprintf("ACLs of type %s that concern neither these topics nor their groups are not carried: %d", kind, others[kind]))
	}
	return carried, notes
}

// planACLs reads the source's ACLs for the topics and groups, and notes whatever will differ here.
func (s *Service) planACLs(ctx context.Context, from *survey, topics, groups []string) (carried rules, notes []string, err error) {
	bindings, err := from.acls(ctx)
	here := s.ACLs()
	switch {
	case errors.Is(err, kerr.SecurityDisabled) && here == nil:
		return nil, nil, nil
	case errors.Is(err, kerr.SecurityDisabled):
		return nil, []string{"the source has no ACLs and this cluster enforces its own: grant clients their rights with `weir acl add`"}, nil
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		notes = append(notes, "the source's user lacks DESCRIBE on the cluster: no ACL is carried, and groups that it may not describe are not seen")
	case err != nil:
		return nil, nil, fmt.Errorf("the source cannot list its ACLs: %w", err)
	}
	if here == nil {
		notes = append(notes, "the source enforces ACLs and this cluster has no authorizer: no ACL is carried, and every client here can use these topics")
	}
	if len(notes) > 0 {
		return nil, notes, nil
	}
	var resources []acl.Resource
	for _, topic := range topics {
		resources = append(resources, acl.Topic(topic))
	}
	for _, group := range groups {
		resources = append(resources, acl.Group(group))
	}
	carried, notes = narrowACLs(bindings, resources)
	own := here.Find(&acl.Everything)
	for _, resource := range resources {
		filter := covers(resource)
		for _, b := range own {
			if b.Permission == kmsg.ACLPermissionTypeAllow && filter.Matches(&b) && !slices.Contains(carried[resource], b) {
				notes = append(notes, fmt.Sprintf("this cluster also has the ACL %s (%s)", describeACL(b), b.Kind))
			}
		}
		if len(carried[resource]) == 0 && s.Replicas.Config().Access().AllowEveryoneIfNoACLFound {
			notes = append(notes, fmt.Sprintf("%s %s has no ACL, so allow.everyone.if.no.acl.found opens it to everyone", resource.Type, resource.Name))
		}
	}
	return carried, slices.Compact(slices.Sorted(slices.Values(notes))), nil
}

// list returns the rules with a permission, or with ANY all, in a fixed order.
func (r rules) list(permission kmsg.ACLPermissionType) (bindings []acl.Binding) {
	for _, resource := range slices.SortedFunc(maps.Keys(r), func(a, b acl.Resource) int {
		return cmp.Or(cmp.Compare(b.Type.String(), a.Type.String()), cmp.Compare(a.Name, b.Name)) // topics first
	}) {
		for _, b := range r[resource] {
			if permission == kmsg.ACLPermissionTypeAny || b.Permission == permission {
				bindings = append(bindings, b)
			}
		}
	}
	return bindings
}

func (r rules) report() (acls []ACL) {
	for _, b := range r.list(kmsg.ACLPermissionTypeAny) {
		acls = append(acls, ACL{b.Permission.String(), b.Principal, b.Host, b.Operation.String(), b.Type.String(), b.Name})
	}
	return acls
}

// storeACLs adds the rules that have a permission. Callers add denials first, in case they fail half-way.
func (s *Service) storeACLs(ctx context.Context, r rules, permission kmsg.ACLPermissionType) error {
	for some := range slices.Chunk(r.list(permission), controller.MaxRecordChanges/10) {
		err := s.Node.Controller().ChangeRecords(ctx, func(image *metadata.Image) (changes []metadata.RecordChange, _ error) {
			for _, b := range some {
				changes = append(changes, b.Add(image))
			}
			return changes, nil
		})
		if err != nil {
			return fmt.Errorf("the ACLs cannot be stored: %w", err)
		}
	}
	return nil
}
