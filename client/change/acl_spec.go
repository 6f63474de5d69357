package change

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	wildcard    = "*"
	clusterName = "kafka-cluster"
)

// ACLSpec is every combination of its principals, hosts, resources and operations. As a filter, a part
// that is left empty fits anything.
type ACLSpec struct {
	Allow, Deny                      []string // principals; a bare name is a user's
	Hosts                            []string
	Topics, Groups, TransactionalIDs []string
	Cluster                          bool
	Prefixed                         bool
	Operations                       []kmsg.ACLOperation
	Producer, Consumer               bool // add the operations that such a client needs
	Covering                         bool // as a filter, a name also fits the prefixed and wildcard rules that apply to it
}

type resource struct {
	kind    kmsg.ACLResourceType
	pattern kmsg.ACLResourcePatternType
	name    string
}

func (s ACLSpec) resources() (all []resource) {
	pattern := kmsg.ACLResourcePatternTypeLiteral
	if s.Prefixed {
		pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	add := func(kind kmsg.ACLResourceType, names []string) {
		for _, name := range names {
			all = append(all, resource{kind, pattern, name})
		}
	}
	add(kmsg.ACLResourceTypeTopic, s.Topics)
	add(kmsg.ACLResourceTypeGroup, s.Groups)
	add(kmsg.ACLResourceTypeTransactionalId, s.TransactionalIDs)
	if s.Cluster {
		all = append(all, resource{kmsg.ACLResourceTypeCluster, kmsg.ACLResourcePatternTypeLiteral, clusterName})
	}
	return all
}

// operationsOn gives a producer no right to create topics, unlike kafka-acls.
func (s ACLSpec) operationsOn(kind kmsg.ACLResourceType) []kmsg.ACLOperation {
	operations := slices.Clone(s.Operations)
	onTopic := kind == kmsg.ACLResourceTypeTopic
	if s.Producer && (onTopic || kind == kmsg.ACLResourceTypeTransactionalId) {
		operations = append(operations, kmsg.ACLOperationWrite)
	}
	if s.Consumer && (onTopic || kind == kmsg.ACLResourceTypeGroup) {
		operations = append(operations, kmsg.ACLOperationRead)
	}
	return operations
}

func (s ACLSpec) principals(permission kmsg.ACLPermissionType) []string {
	names := slices.Clone(s.Allow)
	if permission == kmsg.ACLPermissionTypeDeny {
		names = slices.Clone(s.Deny)
	}
	for i, name := range names {
		if !strings.Contains(name, ":") {
			names[i] = "User:" + name
		}
	}
	return names
}

// Rules lists the combinations. It refuses those that could never match a client.
func (s ACLSpec) Rules() (acls []ACL, err error) {
	hosts := s.Hosts
	if len(hosts) == 0 {
		hosts = []string{wildcard}
	}
	for _, host := range hosts {
		_, notAddress := netip.ParseAddr(host)
		if _, notRange := netip.ParsePrefix(host); host != wildcard && notAddress != nil && notRange != nil {
			return nil, fmt.Errorf("%q is not an IP address; brokers do not know their clients' names", host)
		}
	}
	for _, r := range s.resources() {
		if strings.HasSuffix(r.name, wildcard) && (r.name != wildcard || s.Prefixed) {
			return nil, fmt.Errorf("%q would match only itself; write '*' alone for all, or the bare prefix with --prefixed", r.name)
		}
		operations := s.operationsOn(r.kind)
		if len(operations) == 0 {
			return nil, errors.New("--producer and --consumer give no operation on a " + r.kind.String() + "; add --operation")
		}
		for _, permission := range []kmsg.ACLPermissionType{kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny} {
			for _, principal := range s.principals(permission) {
				for _, host := range hosts {
					for _, operation := range operations {
						acls = append(acls, ACL{principal, host, permission, operation, r.kind, r.pattern, r.name})
					}
				}
			}
		}
	}
	return sortACLs(acls), nil
}

// Matches reports whether a rule fits the spec as a filter.
func (s ACLSpec) Matches(a ACL) bool {
	resources := s.resources()
	fits := func(r resource) bool {
		if r.kind != a.Resource {
			return false
		}
		covers := a.Pattern == kmsg.ACLResourcePatternTypePrefixed && strings.HasPrefix(r.name, a.Name) ||
			a.Pattern == kmsg.ACLResourcePatternTypeLiteral && a.Name == wildcard
		return r.pattern == a.Pattern && r.name == a.Name || s.Covering && covers
	}
	anyOperation := len(s.Operations) == 0 && !s.Producer && !s.Consumer
	return (len(s.Allow)+len(s.Deny) == 0 || slices.Contains(s.principals(a.Permission), a.Principal)) &&
		(len(s.Hosts) == 0 || slices.Contains(s.Hosts, a.Host)) &&
		(anyOperation || slices.Contains(s.operationsOn(a.Resource), a.Operation)) &&
		(len(resources) == 0 && (!s.Prefixed || a.Pattern == kmsg.ACLResourcePatternTypePrefixed) || slices.ContainsFunc(resources, fits))
}
