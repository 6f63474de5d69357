package metadata

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/protocol/varint"
)

// Format is the version of the values that this binary writes, and the highest that it reads.
// It is the first byte of every value.
const Format = 1

// The keys. Those under other prefixes are not part of an image.
const (
	ElectionKey        = "controller"
	ClusterKey         = "cluster"
	nodePrefix         = "nodes/"
	brokerPrefix       = "brokers/"
	topicPrefix        = "topics/"
	tombstonePrefix    = "tombstones/"
	recordPrefix       = "records/"
	configPrefix       = "configs/"
	brokerConfigPrefix = configPrefix + "broker/"
	groupConfigPrefix  = configPrefix + "group/"
)

// pageSize is how many partitions share a key. A change rewrites one page, of about 6 KiB.
const pageSize = 256

var errMalformed = errors.New("malformed value")

func nodeKey(prefix string, id int32) string { return prefix + strconv.Itoa(int(id)) }

func topicKey(id protocol.TopicID) string { return topicPrefix + id.String() }

// pageKey pads the number so that pages sort in order, after their topic.
func pageKey(id protocol.TopicID, page int) string { return fmt.Sprintf("%s/%07d", topicKey(id), page) }

// ElectionOp returns the write that sets the election key.
func ElectionOp(election Election) Op { return Op{Key: ElectionKey, Value: encodeJSON(election)} }

func encodeJSON(record any) []byte {
	text, err := json.Marshal(record)
	if err != nil {
		panic(fmt.Sprintf("metadata: %T cannot be encoded: %v", record, err))
	}
	return append([]byte{Format}, text...)
}

func payloadOf(value []byte) ([]byte, error) {
	switch {
	case len(value) == 0 || value[0] == 0:
		return nil, errMalformed
	case value[0] > Format:
		return nil, fmt.Errorf("it has format %d and this weir reads up to %d: upgrade weir, or check that the key prefix is this cluster's", value[0], Format)
	}
	return value[1:], nil
}

// decodeJSON returns nil for a deleted key.
func decodeJSON[T any](kv KeyValue) (record *T, err error) {
	if !kv.Deleted {
		var payload []byte
		if payload, err = payloadOf(kv.Value); err == nil {
			record = new(T)
			err = json.Unmarshal(payload, record)
		}
	}
	return record, err
}

// encodePage writes each partition as a length and then varints.
func encodePage(partitions []*Partition) []byte {
	page := append(make([]byte, 0, 1+24*len(partitions)), Format)
	var record []byte
	for _, p := range partitions {
		record = appendPartition(record[:0], p)
		page = append(binary.AppendUvarint(page, uint64(len(record))), record...)
	}
	return page
}

// A release that does not know a flag ignores it, and clears it when it rewrites the page.
func (p *Partition) flagFields() [4]*bool {
	return [...]*bool{&p.Restored, &p.Lost, &p.Automatic, &p.Balancing}
}

// LastEligible is a flag for each of the first replicas, because earlier releases refuse a longer record.
const firstReplicaFlag, replicaFlags = 16, 47

func (p *Partition) flags() (flags int64) {
	for bit, field := range p.flagFields() {
		if *field {
			flags |= 1 << bit
		}
	}
	for _, id := range p.LastEligible {
		if i := slices.Index(p.Replicas, id); i >= 0 && i < replicaFlags {
			flags |= 1 << (firstReplicaFlag + i)
		}
	}
	return flags
}

func appendPartition(dst []byte, p *Partition) []byte {
	dst = varint.Append(dst, p.flags(), int64(p.Leader), int64(p.LeaderEpoch), int64(p.PartitionEpoch), int64(p.MinISR), p.LeaderBrokerEpoch)
	for _, list := range p.lists() {
		dst = varint.Append(dst, int64(len(*list)))
		for _, id := range *list {
			dst = varint.Append(dst, int64(id))
		}
	}
	return dst
}

func decodePartition(record []byte) (*Partition, error) {
	r := varint.NewReader(record)
	p, flags := new(Partition), r.Int()
	for bit, field := range p.flagFields() {
		*field = flags&(1<<bit) != 0
	}
	p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.MinISR = int32(r.Int()), int32(r.Int()), int32(r.Int()), int32(r.Int())
	p.LeaderBrokerEpoch = r.Int()
	for _, list := range p.lists() {
		if count := r.Count(); count > 0 {
			*list = make([]int32, count)
		}
		for i := range *list {
			(*list)[i] = int32(r.Int())
		}
	}
	if !r.Complete() {
		return nil, errMalformed
	}
	for i, id := range p.Replicas[:min(len(p.Replicas), replicaFlags)] {
		if flags&(1<<(firstReplicaFlag+i)) != 0 && slices.Index(p.Replicas, id) == i {
			p.LastEligible = append(p.LastEligible, id)
		}
	}
	return p, nil
}
