// Package acl decides what a principal may do, by the rules of Kafka's StandardAuthorizer.
package acl

import (
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
)

// Operation is something done to a resource.
type Operation = kmsg.ACLOperation

// The operations that requests need.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite

	lastOperation Operation = 15 // TWO_PHASE_COMMIT
)

// Resource is what an operation is done to.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Cluster is the one resource of its type.
var Cluster = Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"}

// Topic returns the resource of a topic's name.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns the resource of a group's ID.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// TransactionalID returns the resource of a transactional ID.
func TransactionalID(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

// Denial returns the error that tells a client that it may not use the resource.
func (r Resource) Denial() *kerr.Error {
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		return kerr.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kerr.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kerr.TransactionalIDAuthorizationFailed
	default:
		return kerr.ClusterAuthorizationFailed
	}
}

const (
	wildcard = "*"
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny

	// maxTextBytes bounds each name in a binding.
	maxTextBytes = 1024
)

// Pattern selects resources of one type: by name, by the start of the name, or with "*" all.
type Pattern struct {
	Resource
	Kind kmsg.ACLResourcePatternType
}

// Binding is one ACL.
type Binding struct {
	Pattern
	Principal, Host string
	Operation       Operation
	Permission      kmsg.ACLPermissionType
}

// record is a Binding as stored, with the numbers of Kafka's protocol.
type record struct {
	Type       int8   `json:"type"`
	Name       string `json:"name"`
	Pattern    int8   `json:"pattern"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  int8   `json:"operation"`
	Permission int8   `json:"permission"`
}

const records metadata.Kind[record] = "acls"

func (b Binding) record() record {
	return record{int8(b.Type), b.Name, int8(b.Kind), b.Principal, b.Host, int8(b.Operation), int8(b.Permission)}
}

func (r record) binding() Binding {
	pattern := Pattern{Resource{kmsg.ACLResourceType(r.Type), r.Name}, kmsg.ACLResourcePatternType(r.Pattern)}
	return Binding{pattern, r.Principal, r.Host, Operation(r.Operation), kmsg.ACLPermissionType(r.Permission)}
}

// recordName follows from the contents, so creating a binding twice stores it once.
func (b Binding) recordName() string { return metadata.NameOf(b.record()) }

// Add returns the change that stores the binding.
func (b Binding) Add(image *metadata.Image) metadata.RecordChange {
	return records.Set(image, b.recordName(), new(b.record()))
}

// Remove returns the change that deletes the binding.
func (b Binding) Remove(image *metadata.Image) metadata.RecordChange {
	return records.Set(image, b.recordName(), nil)
}

// Validate returns INVALID_REQUEST, with the cause, for a binding that cannot be created.
func (b Binding) Validate() error {
	for _, text := range []string{b.Name, b.Principal, b.Host} {
		if text == "" || len(text) > maxTextBytes || !utf8.ValidString(text) {
			return invalid("a resource name, principal or host must be UTF-8 of 1 to %d bytes, which %.40q is not", maxTextBytes, text)
		}
	}
	_, isPrincipal := security.ParsePrincipal(b.Principal)
	_, isNetwork := parseHost(b.Host)
	switch {
	case b.Type < kmsg.ACLResourceTypeTopic || b.Type > kmsg.ACLResourceTypeUser:
		return invalid("an ACL cannot have resource type %d", b.Type)
	case b.Kind != literal && b.Kind != prefixed:
		return invalid("an ACL's pattern type must be LITERAL or PREFIXED")
	case b.Operation < kmsg.ACLOperationAll || b.Operation > lastOperation:
		return invalid("an ACL cannot have operation %d", b.Operation)
	case b.Permission != allow && b.Permission != deny:
		return invalid("an ACL's permission must be ALLOW or DENY")
	case b.Type == Cluster.Type && b.Name != Cluster.Name:
		return invalid("the cluster's resource name is %s", Cluster.Name)
	case !isPrincipal:
		return invalid("the principal %q has no type; write it as User:name", b.Principal)
	case strings.Contains(b.Host, "/") && !isNetwork:
		return invalid("the host %q is not a network such as 10.0.0.0/8", b.Host)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(kerr.InvalidRequest, format, args...)
}

// parseHost reads an address or a network.
func parseHost(host string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap().WithZone("")
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	network, err := netip.ParsePrefix(host)
	return network, err == nil && !network.Addr().Is4In6()
}
