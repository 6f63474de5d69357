package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/quota"
	"github.com/weirmq/weir/security/acl"
)

func (n *Node) quotaAPIs() []api {
	return []api{
		serve(0, 1, n.describeClientQuotas, onCluster(acl.DescribeConfigs)),
		serve(0, 1, n.alterClientQuotas, onCluster(acl.AlterConfigs)),
	}
}

func (n *Node) describeClientQuotas(c *call, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	filter, err := quota.ParseFilter(req.Components, req.Strict)
	if err != nil {
		return refusal(req, err)
	}
	// Catching up shows a change made through another node. If it fails, the quotas in force here are shown.
	finder := n.findTopics(c.ctx)
	finder.catchUp()
	return &kmsg.DescribeClientQuotasResponse{Version: req.Version, Entries: mapped(n.quotas.Find(&filter), describedQuota)}
}

func describedQuota(q *quota.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, component := range q.Entity.Components() {
		entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity(component))
	}
	for _, key := range slices.Sorted(maps.Keys(q.Values)) {
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: q.Values[key]})
	}
	return entry
}

// quotaEdit is what AlterClientQuotas asks of one entity.
type quotaEdit struct {
	asked  kmsg.AlterClientQuotasRequestEntry
	entity quota.Entity
	err    error
}

// alterClientQuotas answers once the valid changes are in force on this node.
func (n *Node) alterClientQuotas(c *call, req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	edits := quotaEdits(req.Entries)
	var err error
	if !req.ValidateOnly {
		ctx, cancel := n.adminContext(c, 0)
		defer cancel()
		err = n.cluster.Controller().ChangeRecords(ctx, func(image *metadata.Image) (changes []metadata.RecordChange, _ error) {
			for _, e := range edits {
				if e.err != nil {
					continue
				}
				change, err := e.entity.Alter(image, e.asked.Ops)
				if err != nil {
					return nil, err
				}
				changes = append(changes, change)
			}
			return changes, nil
		})
	}
	return &kmsg.AlterClientQuotasResponse{Version: req.Version, Entries: mapped(edits, func(e *quotaEdit) kmsg.AlterClientQuotasResponseEntry {
		failure := cmp.Or(e.err, err)
		return alteredQuota(e.asked.Entity, protocol.CodeOf(failure), protocol.MessageOf(failure))
	})}
}

// quotaEdits has one edit for an entity that the request repeats, and refuses it.
func quotaEdits(entries []kmsg.AlterClientQuotasRequestEntry) (edits []*quotaEdit) {
	first := map[quota.Entity]*quotaEdit{}
	for _, asked := range entries {
		e := &quotaEdit{asked: asked}
		if e.entity, e.err = quota.ParseEntity(asked.Entity); e.err == nil {
			if earlier := first[e.entity]; earlier != nil {
				earlier.err = protocol.Errorf(kerr.InvalidRequest, "the request names this entity more than once")
				continue
			}
			first[e.entity], e.err = e, e.entity.Check(asked.Ops)
		}
		edits = append(edits, e)
	}
	return edits
}

func alteredQuota(entity []quota.Component, code int16, message *string) kmsg.AlterClientQuotasResponseEntry {
	return kmsg.AlterClientQuotasResponseEntry{ErrorCode: code, ErrorMessage: message,
		Entity: mapped(entity, func(c quota.Component) kmsg.AlterClientQuotasResponseEntryEntity {
			return kmsg.AlterClientQuotasResponseEntryEntity(c)
		})}
}
