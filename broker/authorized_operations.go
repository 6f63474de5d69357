package broker

import "github.com/twmb/franz-go/pkg/kmsg"

// Without an authorizer, a client may do everything that each kind of resource supports.
const (
	topicOperations int32 = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationCreate |
		1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationAlter | describeOperations
	clusterOperations int32 = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationClusterAction |
		1<<kmsg.ACLOperationIdempotentWrite | describeOperations

	describeOperations = 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)
