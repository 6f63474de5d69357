package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// findMember finds the sender of a request. An instance ID fences every member ID but its latest.
func findMember[M any](byID, byInstance map[string]*M, memberID string, instanceID *string) (*M, error) {
	m := byID[memberID]
	switch {
	case instanceID == nil && m == nil, instanceID != nil && byInstance[*instanceID] == nil:
		return nil, kerr.UnknownMemberID
	case instanceID != nil && byInstance[*instanceID] != m:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// findLeaver is findMember for LeaveGroup, where an administrator may name only the instance.
func findLeaver[M any](byID, byInstance map[string]*M, leaver kmsg.LeaveGroupResponseMember) (*M, error) {
	if leaver.MemberID == "" && leaver.InstanceID != nil && byInstance[*leaver.InstanceID] != nil {
		return byInstance[*leaver.InstanceID], nil
	}
	return findMember(byID, byInstance, leaver.MemberID, leaver.InstanceID)
}
