package metadata

import (
	"reflect"
	"slices"
	"testing"
)

// stored returns an image as the keys and values that a store would hold.
func stored(m *Image) (all []KeyValue) {
	for _, op := range slices.Concat(slices.Concat(m.Diff(Empty())...)...) {
		all = append(all, KeyValue{Key: op.Key, Value: op.Value, Deleted: op.Value == nil})
	}
	return all
}

// FuzzMetadataRecords checks that an image that accepts a record can be written out and read back the same.
func FuzzMetadataRecords(f *testing.F) {
	d := Empty().Edit()
	d.SetTopic(Topic{Name: "gone", ID: idOf(1), Partitions: partitions(1)})
	d.DeleteTopic(idOf(1))
	d.SetTopic(Topic{Name: "t", ID: idOf(2), Configs: map[string]string{"retention.ms": "1"}, Partitions: partitions(3)})
	d.SetNode(1, &Node{ID: 1, Features: map[string]int16{"format": 1}})
	d.SetBroker(1, &Broker{ID: 1, Epoch: 5, Endpoints: []Endpoint{{"PLAINTEXT", "localhost", 9092}}})
	d.SetGroupConfigs("g", map[string]string{"consumer.session.timeout.ms": "50000"})
	base := d.Done()
	for _, kv := range append(stored(base), KeyValue{Key: ElectionKey, Value: ElectionOp(Election{Node: 1}).Value}) {
		f.Add(kv.Key, kv.Value, false)
		f.Add(kv.Key, []byte(nil), true)
	}
	f.Fuzz(func(t *testing.T, key string, value []byte, deleted bool) {
		before := stored(base)
		image, err := base.Apply([]KeyValue{{Key: key, Value: value, Deleted: deleted}}, 1)
		if !reflect.DeepEqual(stored(base), before) {
			t.Fatal("the earlier image changed")
		}
		if err != nil {
			return
		}
		reread, err := Empty().Apply(stored(image), 1)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := stored(reread), stored(image); !reflect.DeepEqual(got, want) || reread.PartitionCount() != image.PartitionCount() {
			t.Fatalf("read back as %v, want %v", got, want)
		}
	})
}
