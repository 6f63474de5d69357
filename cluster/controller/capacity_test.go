package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

func TestPartitionsAreLimitedByTheBrokersMemory(t *testing.T) {
	s := threeBrokers(t)
	for id := range int32(3) {
		s.fence(id + 1)
		s.start(id+1, func(r *registration) { r.Broker.MaxReplicas = 10 })
	}
	s.do(create(s.spec("t", 10, 3)))
	s.refuse(create(s.spec("u", 1, 3)), kerr.PolicyViolation)
	s.refuse(request{CreatePartitions: []NewPartitions{{Topic: "t", Count: 11}}}, kerr.PolicyViolation)
	s.do(create(s.spec(protocol.OffsetsTopic, 1, 3)))
	s.start(4, func(r *registration) { r.Broker.MaxReplicas = 10 })
	s.do(create(s.spec("u", 1, 3)))
}
