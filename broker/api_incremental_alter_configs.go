package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// incrementalAlterConfigs changes only the settings that it names. v1 adds tagged fields.
func (n *Node) incrementalAlterConfigs(c *call, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	edits := make([]edit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i].resource = resource{r.ResourceType, r.ResourceName}
		for _, setting := range r.Configs {
			edits[i].changes = append(edits[i].changes, config.Change{Name: setting.Name, Op: config.Op(setting.Op), Value: setting.Value})
		}
	}
	n.applyEdits(c, edits, false, req.ValidateOnly)
	resp := req.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for _, e := range edits {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ErrorCode: protocol.CodeOf(e.err), ErrorMessage: protocol.MessageOf(e.err), ResourceType: e.kind, ResourceName: e.name,
		})
	}
	return resp
}
