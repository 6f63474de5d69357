package metadata

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/protocol"
)

func idOf(n int) (id protocol.TopicID) {
	copy(id[:], fmt.Sprint(n))
	return id
}

func partitions(count int) []*Partition {
	return slices.Repeat([]*Partition{{Leader: 1, LeaderBrokerEpoch: 1 << 50, Replicas: []int32{1, 2, 3}, ISR: []int32{1}}}, count)
}

// write commits next, and returns what a watcher that had prev sees after each transaction.
func write(t *testing.T, store *MemoryStore, prev, next *Image, each func(*Image)) *Image {
	t.Helper()
	last, err := next.Diff(prev).Commit(t.Context(), store, Guard{Key: ElectionKey}, prev.Revision)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stop() // The watch still delivers what has been written.
	err = store.Watch(ctx, prev.Revision, func(changes []KeyValue, revision int64) (err error) {
		if prev, err = prev.Apply(changes, revision); err == nil && each != nil {
			each(prev)
		}
		return err
	})
	if !errors.Is(err, context.Canceled) || prev.Revision != last {
		t.Fatal(err)
	}
	return prev
}

func assertSame(t *testing.T, got, want *Image) {
	t.Helper()
	tombstones := func(m *Image) []protocol.UUID { return slices.SortedFunc(m.tombstones.keys(), protocol.UUID.Compare) }
	if !reflect.DeepEqual(slices.Collect(got.Topics()), slices.Collect(want.Topics())) || got.PartitionCount() != want.PartitionCount() ||
		!reflect.DeepEqual(got.Cluster, want.Cluster) || !slices.Equal(got.BrokerIDs(), want.BrokerIDs()) ||
		!maps.Equal(got.GroupConfigs("g"), want.GroupConfigs("g")) || !slices.Equal(tombstones(got), tombstones(want)) {
		t.Fatal("the images differ")
	}
}

func TestWatchingAndLoadingRebuildWhatWasEdited(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	store, image, made := NewMemoryStore(), Empty(), 0
	for range 30 {
		before := image.PartitionCount()
		d := image.Edit()
		for range random.IntN(400) {
			name, node := fmt.Sprint("t", random.IntN(200)), random.Int32N(5)
			topic := d.Topic(name)
			switch action := random.IntN(6); {
			case topic == nil:
				made++
				d.SetTopic(Topic{Name: name, ID: idOf(made), Partitions: partitions(1 + random.IntN(3)*random.IntN(150))})
			case action == 0:
				d.DeleteTopic(topic.ID)
			case action == 1:
				d.SetBroker(node, []*Broker{nil, {ID: node}}[random.IntN(2)])
			case action == 2:
				d.SetGroupConfigs("g", []map[string]string{nil, {"k": name}}[random.IntN(2)])
			default:
				id := protocol.PartitionID{Topic: topic.ID, Index: random.Int32N(int32(len(topic.Partitions)) + 1)}
				d.SetPartition(id, &Partition{Leader: None, PartitionEpoch: random.Int32(), Restored: true, Original: []int32{node},
					Replicas: []int32{7, node, 9}, LastEligible: [][]int32{nil, {node}, {node, 9}}[random.IntN(3)]})
			}
		}
		want := d.Done()
		if image.PartitionCount() != before {
			t.Fatal("editing changed the old image")
		}
		image = write(t, store, image, want, func(partial *Image) {
			for topic := range partial.Topics() {
				if len(topic.Partitions) == 0 || partial.Topic(topic.Name) != topic {
					t.Fatalf("%s shows half made", topic.Name)
				}
			}
		})
		assertSame(t, image, want)
	}
	loaded, err := Load(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	assertSame(t, loaded, image)
}

func TestUnchangedPartsKeepTheirPointers(t *testing.T) {
	store, d := NewMemoryStore(), Empty().Edit()
	d.SetTopic(Topic{Name: "idle", ID: idOf(1), Partitions: partitions(1)})
	d.SetTopic(Topic{Name: "huge", ID: idOf(2), Partitions: partitions(40_000)}) // More than one transaction holds.
	before := write(t, store, Empty(), d.Done(), nil)
	d = before.Edit()
	d.SetPartition(protocol.PartitionID{Topic: idOf(2), Index: 39_999}, &Partition{Leader: 2})
	after := write(t, store, before, d.Done(), nil)
	changed := 0
	for old, now := range after.ChangedTopics(before) {
		for i := range now.Partitions {
			if old.Partitions[i] != now.Partitions[i] {
				changed++
			}
		}
	}
	if changed != 1 || after.Topic("idle") != before.Topic("idle") {
		t.Fatalf("%d partitions changed", changed)
	}
}

func TestOnlyTheOldestTombstonesAreDropped(t *testing.T) {
	d := Empty().Edit()
	for n := range MaxTombstones + 1 {
		d.SetTopic(Topic{Name: "t", ID: idOf(n)})
		d.DeleteTopic(idOf(n))
	}
	if d.tombstones.size > MaxTombstones || d.Deleted(idOf(0)) || !d.Deleted(idOf(MaxTombstones/100)) || !d.Deleted(idOf(MaxTombstones)) {
		t.Fatalf("%d tombstones", d.tombstones.size)
	}
}

func TestStalePlanIsRefused(t *testing.T) {
	store, d := NewMemoryStore(), Empty().Edit()
	d.ClusterID = "c"
	next := d.Done()
	written := write(t, store, Empty(), next, nil)
	if _, err := next.Diff(Empty()).Commit(t.Context(), store, Guard{Key: ElectionKey}, 0); !errors.Is(err, ErrConflict) {
		t.Fatalf("a write over a newer key gave %v", err)
	}
	if _, err := next.Diff(Empty()).Commit(t.Context(), store, Guard{Key: ElectionKey, Revision: 7}, written.Revision); !errors.Is(err, ErrConflict) {
		t.Fatalf("a write without the election key gave %v", err)
	}
}

func TestUnreadableValuesAreErrors(t *testing.T) {
	topic := KeyValue{Key: topicKey(idOf(1)), Value: encodeJSON(Topic{Name: "t"})}
	page := encodePage(partitions(1))
	for size := 2; size < len(page); size++ {
		if _, err := Empty().Apply([]KeyValue{topic, {Key: pageKey(idOf(1), 0), Value: page[:size]}}, 1); err == nil {
			t.Errorf("a page cut to %d bytes was read", size)
		}
	}
	if _, err := Empty().Apply([]KeyValue{{Key: ClusterKey, Value: []byte{Format + 1}}}, 1); err == nil || !strings.Contains(err.Error(), "upgrade weir") {
		t.Errorf("a newer format gave %v", err)
	}
	if _, err := Empty().Apply([]KeyValue{{Key: "membership/x", Value: []byte("?")}}, 1); err != nil {
		t.Errorf("a key that is not the image's gave %v", err)
	}
}

func TestTopicsFromStartsAtTheFirstNameThatIsNotSmaller(t *testing.T) {
	draft := Empty().Edit()
	for i, name := range []string{"d", "b", "f"} {
		draft.SetTopic(Topic{Name: name, ID: idOf(i)})
	}
	image := draft.Done()
	for first, want := range map[string]string{"": "bdf", "b": "bdf", "c": "df", "f": "f", "g": ""} {
		var got strings.Builder
		for topic := range image.TopicsFrom(first) {
			got.WriteString(topic.Name)
		}
		if got.String() != want {
			t.Errorf("from %q: got %q, want %q", first, got.String(), want)
		}
	}
}
