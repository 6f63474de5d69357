package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
)

// ACL is one access rule.
type ACL struct {
	Principal  string                      `json:"principal"`
	Host       string                      `json:"host"`
	Permission kmsg.ACLPermissionType      `json:"permission"`
	Operation  kmsg.ACLOperation           `json:"operation"`
	Resource   kmsg.ACLResourceType        `json:"resource"`
	Pattern    kmsg.ACLResourcePatternType `json:"pattern"`
	Name       string                      `json:"name"`
}

func sortACLs(acls []ACL) []ACL {
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Host, b.Host))
	})
	return slices.Compact(acls)
}

// ListACLs returns every rule.
func ListACLs(ctx context.Context, cl *kgo.Client) ([]ACL, error) {
	req := kmsg.NewPtrDescribeACLsRequest()
	req.ResourceType, req.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	req.Operation, req.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	acls := []ACL{}
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, ACL{a.Principal, a.Host, a.PermissionType, a.Operation, r.ResourceType, r.ResourcePatternType, r.ResourceName})
		}
	}
	return sortACLs(acls), client.Refusal(resp.ErrorCode, resp.ErrorMessage)
}

// AddACLs returns the rules that now exist, and why any others do not.
func AddACLs(ctx context.Context, cl *kgo.Client, acls []ACL) ([]ACL, error) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return nil, err
	}
	return settle(acls, resp.Results, func(r kmsg.CreateACLsResponseResult) error { return client.Refusal(r.ErrorCode, r.ErrorMessage) })
}

// RemoveACLs removes exactly these rules. It returns those that are gone, and why any others are not.
func RemoveACLs(ctx context.Context, cl *kgo.Client, acls []ACL) (removed []ACL, err error) {
	const filtersAtOnce = 100 // a broker compares each filter with every rule, and so limits them
	for some := range slices.Chunk(acls, filtersAtOnce) {
		req := kmsg.NewPtrDeleteACLsRequest()
		for _, a := range some {
			req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: a.Resource, ResourceName: &a.Name, ResourcePatternType: a.Pattern,
				Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		resp, err := req.RequestWith(ctx, cl)
		if err != nil {
			return removed, err
		}
		gone, err := settle(some, resp.Results, func(r kmsg.DeleteACLsResponseResult) error {
			err := client.Refusal(r.ErrorCode, r.ErrorMessage)
			for _, match := range r.MatchingACLs {
				err = cmp.Or(err, client.Refusal(match.ErrorCode, match.ErrorMessage))
			}
			return err
		})
		if removed = append(removed, gone...); err != nil {
			return removed, err
		}
	}
	return removed, nil
}

func settle[R any](acls []ACL, results []R, failure func(R) error) (done []ACL, first error) {
	if len(results) != len(acls) {
		return nil, errors.New("the broker did not answer for every rule")
	}
	for i, a := range acls {
		if err := failure(results[i]); err == nil {
			done = append(done, a)
		} else if first == nil {
			first = fmt.Errorf("%s %s on %s %q: %w", a.Principal, a.Operation, a.Resource, a.Name, err)
		}
	}
	return done, first
}
