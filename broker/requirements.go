package broker

import (
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// requirement is one thing that an API asks of its caller.
type requirement struct {
	operation acl.Operation
	resource  func(name string) acl.Resource
	// admit, if set, runs before the handler, and its error refuses the whole request. Otherwise the
	// handler asks Node.authorize about each item.
	admit func(n *Node, c *call, req kmsg.Request) error
	// silent says that what the caller lacks is left out of the reply, and is no denial.
	silent bool
}

// anyClient is the requirement of an API that needs no right.
var anyClient = requirement{silent: true}

func theCluster(string) acl.Resource { return acl.Cluster }

// onCluster refuses the request of a caller who may not do op to the cluster.
func onCluster(op acl.Operation) requirement {
	return requirement{operation: op, resource: theCluster, admit: func(n *Node, c *call, _ kmsg.Request) error { return n.authorize(c, op, acl.Cluster) }}
}

// onGroup refuses the request of a caller who may not do op to the group that it names.
func onGroup(op acl.Operation) requirement { return onNamed(op, acl.Group, "Group", "GroupID") }

// onTransactionalID refuses the request of a caller who may not do op to the ID that it names.
func onTransactionalID(op acl.Operation) requirement {
	return onNamed(op, acl.TransactionalID, "TransactionalID")
}

func onNamed(op acl.Operation, resource func(string) acl.Resource, fields ...string) requirement {
	return requirement{operation: op, resource: resource, admit: func(n *Node, c *call, req kmsg.Request) error {
		return n.authorize(c, op, resource(textField(req, fields)))
	}}
}

// checkedBy is for a rule that depends on what the request holds. op and resource name its main case.
func checkedBy[R kmsg.Request](op acl.Operation, resource func(string) acl.Resource, admit func(*Node, *call, R) error) requirement {
	return requirement{operation: op, resource: resource, admit: func(n *Node, c *call, req kmsg.Request) error { return admit(n, c, req.(R)) }}
}

// onEach says that the handler refuses each item to which the caller may not do op.
func onEach(op acl.Operation, resource func(string) acl.Resource) requirement {
	return requirement{operation: op, resource: resource}
}

// listsOnly says that the handler leaves out the items to which the caller may not do op.
func listsOnly(op acl.Operation, resource func(string) acl.Resource) requirement {
	return requirement{operation: op, resource: resource, silent: true}
}

// textField returns the first of these fields that the request has. Null reads as empty.
func textField(req kmsg.Request, names []string) string {
	for _, name := range names {
		if field := reflect.ValueOf(req).Elem().FieldByName(name); field.IsValid() {
			if field = reflect.Indirect(field); field.IsValid() {
				return field.String()
			}
			return ""
		}
	}
	panic(fmt.Sprintf("broker: %T has none of the fields %q", req, names))
}

// guarded returns the row with its requirements in front of its handler.
func (n *Node) guarded(row api) *api {
	if len(row.needs) == 0 {
		panic(fmt.Sprintf("broker: %s does not say what it requires", kmsg.NameForKey(row.key)))
	}
	if handle := row.handle; handle != nil {
		row.handle = func(c *call, req kmsg.Request) kmsg.Response {
			if err := n.admit(c, row.needs, req); err != nil {
				return refusal(req, err)
			}
			resp := handle(c, req)
			if resp != nil {
				n.auditChanges(c, req, resp)
			}
			return resp
		}
	}
	return &row
}

// admit returns the error that refuses a whole request, or nil.
func (n *Node) admit(c *call, needs []requirement, req kmsg.Request) error {
	if c.unrestricted(n) {
		return nil
	}
	for i := range needs {
		if admit := needs[i].admit; admit != nil {
			if err := admit(n, c, req); err != nil {
				return err
			}
		}
	}
	return nil
}

// refusal returns the reply to a request that fails as a whole. It is nil, which closes the
// connection, if the reply has no place for such an error.
func refusal(req kmsg.Request, err error) kmsg.Response {
	resp := req.ResponseKind()
	itemized := refuseItems(req, resp, protocol.CodeOf(err), protocol.MessageOf(err))
	if !setField(resp, "ErrorCode", protocol.CodeOf(err)) && !itemized {
		return nil
	}
	setField(resp, "ErrorMessage", protocol.MessageOf(err))
	return resp
}

// setField reports whether the reply has the field.
func setField(resp kmsg.Response, name string, value any) bool {
	field := reflect.ValueOf(resp).Elem().FieldByName(name)
	if field.IsValid() {
		field.Set(reflect.ValueOf(value))
	}
	return field.IsValid()
}
