package broker

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// MirrorMaker and the consoles carry on after SECURITY_DISABLED, and fail if the ACL APIs are missing.
var errNoAuthorizer = protocol.Errorf(kerr.SecurityDisabled, "No Authorizer is configured.")

// maxFilterWork bounds the filters of a DeleteAcls times the ACLs that each is compared with.
const maxFilterWork = 200_000_000

func (n *Node) aclAPIs() []api {
	return []api{
		serve(1, 3, n.describeACLs, onCluster(acl.Describe)),
		serve(1, 3, n.createACLs, onCluster(acl.Alter)),
		serve(1, 3, n.deleteACLs, onCluster(acl.Alter)),
	}
}

// describeACLs: v2 adds tagged fields, v3 the resource type USER.
func (n *Node) describeACLs(c *call, req *kmsg.DescribeACLsRequest) kmsg.Response {
	if n.acls == nil {
		return refusal(req, errNoAuthorizer)
	}
	filter := acl.Filter{Type: req.ResourceType, Kind: req.ResourcePatternType, Name: req.ResourceName,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType}
	if err := filter.Validate(); err != nil {
		return refusal(req, err)
	}
	// Catching up shows a change made through another node. If it fails, the ACLs in force here are shown.
	finder := n.findTopics(c.ctx)
	finder.catchUp()
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	var last acl.Pattern
	for _, b := range n.acls.Find(&filter) {
		if b.Pattern != last {
			last = b.Pattern
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: b.Kind})
		}
		listed := &resp.Resources[len(resp.Resources)-1]
		listed.ACLs = append(listed.ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission})
	}
	return resp
}

func bindingOf(c kmsg.CreateACLsRequestCreation) acl.Binding {
	pattern := acl.Pattern{Resource: acl.Resource{Type: c.ResourceType, Name: c.ResourceName}, Kind: c.ResourcePatternType}
	return acl.Binding{Pattern: pattern,
		Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType}
}

// createACLs answers once the valid ACLs are in force on this node.
func (n *Node) createACLs(c *call, req *kmsg.CreateACLsRequest) kmsg.Response {
	if n.acls == nil {
		return refusal(req, errNoAuthorizer)
	}
	bindings := mapped(req.Creations, bindingOf)
	faults := mapped(bindings, acl.Binding.Validate)
	ctx, cancel := n.adminContext(c, 0)
	defer cancel()
	err := n.cluster.Controller().ChangeRecords(ctx, func(image *metadata.Image) (changes []metadata.RecordChange, _ error) {
		for i, b := range bindings {
			if faults[i] == nil {
				changes = append(changes, b.Add(image))
			}
		}
		return changes, nil
	})
	return &kmsg.CreateACLsResponse{Version: req.Version, Results: mapped(faults, func(fault error) kmsg.CreateACLsResponseResult {
		fault = cmp.Or(fault, err)
		return kmsg.CreateACLsResponseResult{ErrorCode: protocol.CodeOf(fault), ErrorMessage: protocol.MessageOf(fault)}
	})}
}

// deleteACLs lists an ACL under every filter that selects it.
func (n *Node) deleteACLs(c *call, req *kmsg.DeleteACLsRequest) kmsg.Response {
	if n.acls == nil {
		return refusal(req, errNoAuthorizer)
	}
	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	ctx, cancel := n.adminContext(c, 0)
	defer cancel()
	err := n.cluster.Controller().ChangeRecords(ctx, func(image *metadata.Image) (changes []metadata.RecordChange, _ error) {
		all := n.acls.Find(&acl.Everything) // at least as new as image
		if len(all)*len(req.Filters) > maxFilterWork {
			return nil, protocol.Errorf(kerr.InvalidRequest, "with %d ACLs, a request may have at most %d filters", len(all), maxFilterWork/len(all))
		}
		resp.Results = make([]kmsg.DeleteACLsResponseResult, len(req.Filters))
		for i, asked := range req.Filters {
			changes = append(changes, selectForDeletion(asked, all, image, &resp.Results[i])...)
			if len(changes) > controller.MaxRecordChanges {
				return nil, protocol.Errorf(kerr.InvalidRequest, "one request may delete at most %d ACLs; narrow its filters", controller.MaxRecordChanges)
			}
		}
		return changes, nil
	})
	if err != nil {
		return refusal(req, err)
	}
	return resp
}

func selectForDeletion(f kmsg.DeleteACLsRequestFilter, all []acl.Binding, image *metadata.Image, result *kmsg.DeleteACLsResponseResult) (changes []metadata.RecordChange) {
	filter := acl.Filter{Type: f.ResourceType, Kind: f.ResourcePatternType, Name: f.ResourceName,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType}
	if err := filter.Validate(); err != nil {
		result.ErrorCode, result.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
		return nil
	}
	for i := range all {
		b := &all[i]
		if !filter.Matches(b) {
			continue
		}
		if change := b.Remove(image); change.Old != nil {
			changes = append(changes, change)
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: b.Type, ResourceName: b.Name, ResourcePatternType: b.Kind,
				Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission,
			})
		}
	}
	return changes
}
