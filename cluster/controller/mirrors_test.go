package controller

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
)

func TestMirrorsNeedEveryNodeAndLeaveTheWayBackOpen(t *testing.T) {
	m := &machine{draft: metadata.Empty().Edit()}
	earlier := &metadata.Node{ID: 2, Features: map[string]int16{"metadata": 1}}
	m.draft.SetNode(1, &metadata.Node{ID: 1, Features: map[string]int16{"metadata": 1, mirrorFeature: 0}})
	m.activateFeatures()
	if err := CheckMirrorSupport(m.draft.Image); err != nil {
		t.Error(err)
	}
	if err := checkFeatures(earlier, m.draft.Features); err != nil {
		t.Error(err)
	}
	m.draft.SetNode(2, earlier)
	if _, err := m.createTopic(topicSpec{NewTopic: NewTopic{Name: "t", Mirror: new(metadata.Mirror)}}, false); err == nil || !strings.Contains(err.Error(), "node 2") {
		t.Errorf("a mirror beside an earlier release gives %v", err)
	}
}

func TestARestoredMirrorCopiesNothing(t *testing.T) {
	d := metadata.Empty().Edit()
	d.SetTopic(metadata.Topic{Name: "t", Mirror: new(metadata.Mirror), Partitions: []*metadata.Partition{{}}})
	backup := d.Done()
	restored := Restore(backup, time.Unix(1, 0)).Topic("t")
	if restored.Mirror == nil || restored.Mirror.Copying() || !restored.Partitions[0].Restored || !backup.Topic("t").Mirror.Copying() {
		t.Errorf("the topic is restored as %+v with %+v", restored, restored.Mirror)
	}
}
