package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// alterConfigs replaces all of each resource's dynamic settings. v2 adds tagged fields.
func (n *Node) alterConfigs(c *call, req *kmsg.AlterConfigsRequest) kmsg.Response {
	edits := make([]edit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i].resource = resource{r.ResourceType, r.ResourceName}
		for _, setting := range r.Configs {
			edits[i].changes = append(edits[i].changes, config.Change{Name: setting.Name, Op: config.OpSet, Value: setting.Value})
		}
	}
	n.applyEdits(c, edits, true, req.ValidateOnly)
	resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
	for _, e := range edits {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
			ErrorCode: protocol.CodeOf(e.err), ErrorMessage: protocol.MessageOf(e.err), ResourceType: e.kind, ResourceName: e.name,
		})
	}
	return resp
}
