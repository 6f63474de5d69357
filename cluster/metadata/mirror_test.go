package metadata

import (
	"testing"

	"github.com/weirmq/weir/protocol"
)

func TestOnlyAMirroredTopicIsClosedToEarlierReleases(t *testing.T) {
	image, stored := Empty(), Empty()
	for _, mirror := range []*Mirror{{Source: 3}, nil} {
		d := image.Edit()
		d.SetTopic(Topic{Name: "t", ID: protocol.TopicID{1}, Mirror: mirror})
		next := d.Done()
		op := next.Diff(image)[0][0][0]
		if _, err := payloadOf(op.Value); (err != nil) != (mirror != nil) {
			t.Errorf("with mirror %v, a reader of format %d gets %v", mirror, Format, err)
		}
		var err error
		if stored, err = stored.Apply([]KeyValue{{Key: op.Key, Value: op.Value}}, 1); err != nil || (stored.Topic("t").Mirror == nil) != (mirror == nil) {
			t.Fatalf("with mirror %v, reading it back gives %v", mirror, err)
		}
		image = next
	}
}
