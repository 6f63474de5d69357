package broker

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
	"github.com/weirmq/weir/security/audit"
)

// withhold allows the anonymous user nothing on the cluster, and everything else but one operation
// on one type of resource.
func withhold(n *testNode, op acl.Operation, resource acl.Resource) {
	var bindings []acl.Binding
	for _, r := range []acl.Resource{acl.Topic("*"), acl.Group("*"), acl.TransactionalID("*"), acl.Cluster} {
		b := acl.Binding{Pattern: acl.Pattern{Resource: r, Kind: kmsg.ACLResourcePatternTypeLiteral},
			Principal: "User:ANONYMOUS", Host: "*", Operation: kmsg.ACLOperationAll, Permission: kmsg.ACLPermissionTypeAllow}
		if r != acl.Cluster {
			bindings = append(bindings, b)
		}
		if b.Operation, b.Permission = op, kmsg.ACLPermissionTypeDeny; r.Type == resource.Type {
			bindings = append(bindings, b)
		}
	}
	draft := metadata.Empty().Edit()
	for _, b := range bindings {
		change := b.Add(nil)
		draft.SetRecord(change.Kind, change.Name, change.New)
	}
	image := draft.Done()
	check(n.t, n.cluster.Controller().ChangeRecords(bounded(n.t), func(current *metadata.Image) (changes []metadata.RecordChange, _ error) {
		for _, name := range metadata.Kind[any]("acls").Changed(current, image) {
			changes = append(changes, metadata.RecordChange{Kind: "acls", Name: name, Old: current.Record("acls", name), New: image.Record("acls", name)})
		}
		return changes, nil
	}))
}

// A row's word that its handler checks each item is only a word, so this holds every row to it.
func TestEveryAPIDeniesWhatItSaysItRequires(t *testing.T) {
	t.Parallel()
	n := newNode(t, map[string]string{"authorizer.class.name": "StandardAuthorizer", "auto.create.topics.enable": "false"})
	core, entries := observer.New(zap.WarnLevel)
	n.logger = zap.New(core)
	check(t, n.start())
	must(n.ensureInternalTopic(bounded(t), protocol.OffsetsTopic))
	o := &oddities{Rand: rand.New(rand.NewPCG(1, 2)), numbers: []int64{2, 4}}
	for _, row := range n.apis {
		if row == nil {
			continue
		}
		for _, need := range row.needs {
			// A share session's topics are checked only once it is open, which one request cannot do.
			if need.silent || row.key == kmsg.ShareAcknowledge.Int16() && need.admit == nil {
				continue
			}
			if n.cluster.Image().Topic("odd") == nil {
				n.createTopic("odd", 2, nil)
			}
			resource := need.resource("")
			o.topic = n.cluster.Image().Topic("odd").ID
			withhold(n, need.operation, resource)
			want := fmt.Sprint(kmsg.NameForKey(row.key), need.operation, resource.Type)
			if !o.provoke(n, row, entries, want) {
				t.Errorf("no request was denied %s", want)
			}
		}
	}
}

// provoke sends requests until the audit log shows the wanted denial. A client that is refused must get a reply.
func (o *oddities) provoke(n *testNode, row *api, entries *observer.ObservedLogs, want string) bool {
	for try := range 500 {
		n.audit.EndPeriod()
		req := kmsg.RequestForKey(row.key)
		o.fill(reflect.ValueOf(req).Elem(), "")
		if req.SetVersion(row.min + int16(try)%(row.max-row.min+1)); row.key == kmsg.Fetch.Int16() {
			req.(*kmsg.FetchRequest).MaxWaitMillis = 0
		}
		w := n.connect()
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			produce.Acks = 1
		}
		_, err := protocol.NewConn(w.Conn, "test").RoundTrip(n.t.Context(), req)
		if err == nil { // A failure has closed it.
			check(n.t, w.Close())
		}
		for _, entry := range entries.TakeAll() {
			fields := entry.ContextMap()
			if entry.LoggerName == audit.LoggerName && fmt.Sprint(fields["api"], fields["operation"], " ", fields["type"]) == want {
				if !row.unlisted {
					check(n.t, err)
				}
				return true
			}
		}
	}
	return false
}
