package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// There is no authorizer, so the ACL APIs answer as a Kafka without one does. MirrorMaker and the
// consoles carry on after SECURITY_DISABLED, and fail if the APIs are missing.

const noAuthorizer = "No Authorizer is configured."

func (n *Node) aclAPIs() []api {
	return []api{
		serve(1, 3, describeACLs),
		serve(1, 3, createACLs),
		serve(1, 3, deleteACLs),
	}
}

func describeACLs(_ *call, req *kmsg.DescribeACLsRequest) kmsg.Response {
	return &kmsg.DescribeACLsResponse{Version: req.Version, ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: new(noAuthorizer)}
}

func createACLs(_ *call, req *kmsg.CreateACLsRequest) kmsg.Response {
	refusal := []kmsg.CreateACLsResponseResult{{ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: new(noAuthorizer)}}
	return &kmsg.CreateACLsResponse{Version: req.Version, Results: slices.Repeat(refusal, len(req.Creations))}
}

func deleteACLs(_ *call, req *kmsg.DeleteACLsRequest) kmsg.Response {
	refusal := []kmsg.DeleteACLsResponseResult{{ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: new(noAuthorizer)}}
	return &kmsg.DeleteACLsResponse{Version: req.Version, Results: slices.Repeat(refusal, len(req.Filters))}
}
