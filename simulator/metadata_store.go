package simulator

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
)

const (
	clusterID    = "simulated"
	storeTimeout = 300 * time.Millisecond
)

// metadataStore stands in for etcd.
type metadataStore struct {
	*host
	keys          *metadata.MemoryStore
	images        []*metadata.Image // what a watch shows, by revision
	timeoutChance float64           // that a write times out, whether or not it commits
}

func (s *simulation) newMetadataStore() *metadataStore {
	return &metadataStore{host: s.newHost(storeAddress), keys: metadata.NewMemoryStore(), images: []*metadata.Image{metadata.Empty()}}
}

func (s *simulation) latest() *metadata.Image { return s.etcd.images[len(s.etcd.images)-1] }

func (m *metadataStore) commit(t *task, txn metadata.Txn) (int64, error) {
	late := m.chance(m.timeoutChance)
	if late {
		t.sleep(m.between(storeTimeout, 3*storeTimeout))
	} else if len(txn.Ops) > 0 {
		t.sleep(m.between(time.Millisecond, 20*time.Millisecond))
	}
	revision, err := m.keys.Commit(context.Background(), txn)
	if err == nil && len(txn.Ops) > 0 {
		if m.publish(); late {
			m.counts["metadata write timed out and committed"]++
		}
	} else if !errors.Is(err, metadata.ErrConflict) {
		m.fail(err)
	}
	return revision, err
}

// publish turns the new revisions into images, and tells the brokers that there are some.
func (m *metadataStore) publish() {
	drained, cancel := context.WithCancel(context.Background())
	cancel()
	err := m.keys.Watch(drained, m.latest().Revision, func(changes []metadata.KeyValue, revision int64) error {
		before := m.latest()
		image, err := before.Apply(changes, revision)
		if err == nil {
			m.images = append(m.images, image)
			m.followTopics(before, image)
			m.describe(before, image)
		}
		return err
	})
	if !errors.Is(err, context.Canceled) {
		m.fail(err)
	}
	for _, n := range m.nodes {
		if n.process != nil {
			n.process.poke()
		}
	}
}

func (m *metadataStore) describe(before, image *metadata.Image) {
	if image.Election != before.Election {
		m.notef("revision %d: the controller is %d", image.Revision, image.Controller)
	}
	if image.Controller != before.Controller && before.Revision > 0 {
		m.counts["controller replaced"]++
	}
	for _, p := range m.partitions {
		if old, state := before.Partition(p.id), image.Partition(p.id); old != state {
			m.notef("revision %d: %s %+v", image.Revision, p, state)
		}
	}
}

// followMetadata lags behind the store, and at times takes several revisions at once.
func (p *process) followMetadata(t *task) {
	for {
		t.await(func() bool { return p.image != p.latest() })
		t.sleep(p.between(0, 4*p.shape.latency))
		if p.now < p.imageLagsUntil || !p.reaches(storeAddress, p.id) {
			t.sleep(50 * time.Millisecond)
			continue
		}
		p.apply(pick(p.simulation, p.etcd.images[p.image.Revision+1:]...))
	}
}

func (p *process) apply(image *metadata.Image) {
	p.notef("applies revision %d", image.Revision)
	if image.ClusterID != "" {
		p.groups.SetImage(image)
		p.replicas.Apply(image, p.control.BrokerEpoch(image))
	}
	p.image = image
	p.seat.poke()
}

// catchUp returns once the process's image shows every write made before the call.
func (p *process) catchUp(t *task) error {
	revision, err := exchange(t, p.etcd.host, storeTimeout, nil, func(*task) (int64, error) { return p.latest().Revision, nil })
	if err == nil && !t.awaitFor(requestTimeout, func() bool { return p.image.Revision >= revision }) {
		return errTimedOut
	}
	return err
}
