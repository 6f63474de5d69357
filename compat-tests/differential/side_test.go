package differential

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// side is one of the two clusters. Node 1 leads every partition that the cases create.
type side struct {
	addrs            map[int32]string
	clusterID        string
	groupCoordinator int32
	txnCoordinator   int32
	advertised       map[kmsg.Key]kmsg.ApiVersionsResponseApiKey

	barrierMu    sync.Mutex
	barrierTopic topic
	barriers     int
}

func newSide(bootstrap string) (*side, error) {
	s := &side{addrs: map[int32]string{1: bootstrap}, advertised: map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{}}
	_, err := s.play(newPrefix(), func(r *run) {
		for _, api := range peek(r, &kmsg.ApiVersionsRequest{}).ApiKeys {
			s.advertised[kmsg.Key(api.ApiKey)] = api
		}
		cluster := peek(r, &kmsg.DescribeClusterRequest{EndpointType: 1})
		s.clusterID = cluster.ClusterID
		for _, b := range cluster.Brokers {
			s.addrs[b.NodeID] = fmt.Sprintf("%s:%d", b.Host, b.Port)
		}
		s.groupCoordinator, s.txnCoordinator = r.findCoordinator(0), r.findCoordinator(1)
		r.until("the coordinators to load", func() bool {
			return peek(r, offsetFetch("any")).Groups[0].ErrorCode == 0 &&
				peek(r, describeTransactions("any")).TransactionStates[0].ErrorCode == kerr.TransactionalIDNotFound.Code &&
				peek(r, initProducerID(nil, noProducer)).ErrorCode == 0
		})
		s.barrierTopic = topic{name: r.name("barrier")}
		must(kerr.ErrorForCode(peek(r, createTopics(newTopic(s.barrierTopic.name, 1))).Topics[0].ErrorCode))
	})
	return s, err
}

func (r *run) findCoordinator(kind int8) (id int32) {
	r.until("a coordinator", func() bool {
		found := peek(r, &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKeys: []string{"any"}}).Coordinators[0]
		id = found.NodeID
		return found.ErrorCode == 0
	})
	return id
}

// route is the node that a client would send a request to.
func (s *side) route(req kmsg.Request) int32 {
	switch req.(type) {
	case kmsg.GroupCoordinatorRequest, *kmsg.ListGroupsRequest, *kmsg.ConsumerGroupHeartbeatRequest, *kmsg.ConsumerGroupDescribeRequest,
		*kmsg.ShareGroupHeartbeatRequest, *kmsg.ShareGroupDescribeRequest, *kmsg.DescribeShareGroupOffsetsRequest,
		*kmsg.AlterShareGroupOffsetsRequest, *kmsg.DeleteShareGroupOffsetsRequest:
		return s.groupCoordinator
	case kmsg.TxnCoordinatorRequest, *kmsg.ListTransactionsRequest, *kmsg.DescribeTransactionsRequest:
		return s.txnCoordinator
	}
	return 1
}

// barrier waits until every broker has acted on all earlier changes of metadata. Kafka's brokers
// take changes in order, but show each before they act on it, so it takes two markers.
func (r *run) barrier() {
	for range 2 {
		marker := r.writeMarker()
		for id := range r.side.addrs {
			r.until("a change of metadata to spread", func() bool {
				resource := peek(r.at(id), describeConfigs(kmsg.ConfigResourceTypeTopic, r.side.barrierTopic.name, "retention.bytes")).Resources[0]
				if resource.ErrorCode != 0 {
					return false
				}
				seen, err := strconv.Atoi(*resource.Configs[0].Value)
				must(err)
				return seen >= marker
			})
		}
	}
}

func (r *run) writeMarker() int {
	s := r.side
	s.barrierMu.Lock()
	defer s.barrierMu.Unlock()
	s.barriers++
	req := alterIncrementally(kmsg.ConfigResourceTypeTopic, s.barrierTopic.name, set("retention.bytes", strconv.Itoa(s.barriers)))
	must(kerr.ErrorForCode(peek(r, req).Resources[0].ErrorCode))
	return s.barriers
}

// play runs a script and returns what the cluster answered.
func (s *side) play(prefix string, script func(*run)) (_ *transcript, err error) {
	r := &run{side: s, prefix: prefix, conns: map[int32]*h.Conn{}, pinned: map[kmsg.Key]int16{}, transcript: newTranscript(prefix)}
	defer func() {
		if cause := recover(); cause != nil {
			err = stopped(cause, r.transcript)
		}
		for _, conn := range r.conns {
			err = errors.Join(err, conn.Close())
		}
	}()
	script(r)
	return r.transcript, nil
}
