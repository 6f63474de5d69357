package acl

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Filter selects bindings. A nil text, or ANY, selects every value.
type Filter struct {
	Type                  kmsg.ACLResourceType
	Kind                  kmsg.ACLResourcePatternType
	Name, Principal, Host *string
	Operation             Operation
	Permission            kmsg.ACLPermissionType
}

// Everything selects every binding.
var Everything = Filter{
	Type: kmsg.ACLResourceTypeAny, Kind: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
}

// Validate returns INVALID_REQUEST for a filter with a value that the protocol does not define.
func (f *Filter) Validate() error {
	if f.Type < kmsg.ACLResourceTypeAny || f.Type > kmsg.ACLResourceTypeUser || f.Kind < kmsg.ACLResourcePatternTypeAny || f.Kind > prefixed ||
		f.Operation < kmsg.ACLOperationAny || f.Operation > lastOperation || f.Permission < kmsg.ACLPermissionTypeAny || f.Permission > allow {
		return invalid("the filter has an unknown resource type, pattern type, operation or permission")
	}
	return nil
}

// Matches reports whether the filter selects b. The pattern type MATCH selects every binding that
// applies to the named resource.
func (f *Filter) Matches(b *Binding) bool {
	switch {
	case f.Type != kmsg.ACLResourceTypeAny && f.Type != b.Type,
		f.Operation != kmsg.ACLOperationAny && f.Operation != b.Operation,
		f.Permission != kmsg.ACLPermissionTypeAny && f.Permission != b.Permission,
		f.Principal != nil && *f.Principal != b.Principal,
		f.Host != nil && *f.Host != b.Host:
		return false
	case f.Kind == kmsg.ACLResourcePatternTypeMatch:
		return f.Name == nil || b.covers(*f.Name)
	}
	return (f.Kind == kmsg.ACLResourcePatternTypeAny || f.Kind == b.Kind) && (f.Name == nil || *f.Name == b.Name)
}

func (p *Pattern) covers(name string) bool {
	if p.Kind == prefixed {
		return strings.HasPrefix(name, p.Name)
	}
	return p.Name == name || p.Name == wildcard
}

// compare keeps the bindings of one pattern together.
func compare(a, b Binding) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Principal, b.Principal),
		cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}
