package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weirmq/weir/protocol"
)

// Apply returns the image after changes from the store, which must be whole transactions in order,
// or the result of a Get.
func (m *Image) Apply(changes []KeyValue, revision int64) (*Image, error) {
	d := m.Edit()
	for _, kv := range changes {
		if err := d.apply(kv); err != nil {
			return nil, fmt.Errorf("cannot read metadata key %q: %w", kv.Key, err)
		}
	}
	d.Revision = revision
	return d.Done(), nil
}

func (d *Draft) apply(kv KeyValue) error {
	cut := strings.IndexByte(kv.Key, '/') + 1
	prefix, rest := kv.Key[:cut], kv.Key[cut:]
	switch {
	case kv.Key == ClusterKey:
		cluster, err := decodeJSON[Cluster](kv)
		d.Cluster = valueOr(cluster, Cluster{})
		return err
	case kv.Key == ElectionKey:
		election, err := decodeJSON[Election](kv)
		if election != nil {
			election.Revision = kv.Revision
		}
		d.SetElection(valueOr(election, Election{Node: None}))
		return err
	case prefix == nodePrefix:
		return applyByNode(kv, rest, d.SetNode)
	case prefix == brokerPrefix:
		return applyByNode(kv, rest, d.SetBroker)
	case prefix == topicPrefix:
		return d.applyTopic(kv, rest)
	case prefix == tombstonePrefix:
		return d.applyTombstone(kv, rest)
	case prefix == recordPrefix:
		d.applyRecord(kv, rest)
	case prefix == configPrefix:
		configs, err := decodeJSON[map[string]string](kv)
		d.setConfigs(kv.Key, valueOr(configs, nil))
		return err
	}
	return nil
}

func valueOr[T any](value *T, absent T) T {
	if value == nil {
		return absent
	}
	return *value
}

func applyByNode[T any](kv KeyValue, idText string, set func(int32, *T)) error {
	id, err := strconv.ParseInt(idText, 10, 32)
	if err != nil {
		return err
	}
	record, err := decodeJSON[T](kv)
	set(int32(id), record)
	return err
}

func (d *Draft) applyTombstone(kv KeyValue, idText string) error {
	var id protocol.TopicID
	if err := id.UnmarshalText([]byte(idText)); err != nil {
		return err
	}
	number, err := decodeJSON[int64](kv)
	if number == nil {
		d.tombstones.remove(d.token, id)
	} else {
		d.tombstones.put(d.token, id, *number)
	}
	return err
}

func (d *Draft) applyTopic(kv KeyValue, path string) error {
	idText, pageText, isPage := strings.Cut(path, "/")
	var id protocol.TopicID
	if err := id.UnmarshalText([]byte(idText)); err != nil {
		return err
	}
	switch {
	case kv.Deleted: // Pages go only with their topic.
		d.removeTopic(id)
		return nil
	case isPage:
		page, err := strconv.ParseUint(pageText, 10, 22)
		if err != nil {
			return err
		}
		return d.applyPage(protocol.PartitionID{Topic: id, Index: int32(page) * pageSize}, kv.Value)
	}
	topic, err := decodeTopic(kv)
	if err != nil {
		return err
	}
	topic.ID = id
	old := d.TopicByID(id)
	if d.Topic(topic.Name) != old {
		return fmt.Errorf("topic %q has another ID, or the ID has another name", topic.Name)
	}
	if old != nil {
		topic.Partitions = old.Partitions
	}
	d.SetTopic(*topic)
	return nil
}

// applyPage decodes only the partitions that differ from the image's, so the rest keep their pointers.
func (d *Draft) applyPage(id protocol.PartitionID, value []byte) error {
	page, err := payloadOf(value)
	if err != nil {
		return err
	}
	topic := d.TopicByID(id.Topic)
	if topic == nil || int(id.Index) > len(topic.Partitions) {
		return errors.New("its topic or an earlier page is missing")
	}
	var known []byte
	for ; len(page) > 0; id.Index++ {
		size, n := binary.Uvarint(page)
		if n <= 0 || size > uint64(len(page)-n) {
			return errMalformed
		}
		record := page[n:][:size]
		page = page[n+len(record):]
		if old := topic.Partition(id.Index); old != nil {
			if known = appendPartition(known[:0], old); bytes.Equal(known, record) {
				continue
			}
		}
		partition, err := decodePartition(record)
		if err != nil {
			return err
		}
		d.SetPartition(id, partition)
	}
	return nil
}
