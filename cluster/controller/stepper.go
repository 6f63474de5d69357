package controller

import (
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// Stepper is one controller's decisions without Node's goroutines, clock and store, for a
// simulator. A batch is Load or Begin, any decisions, Finish, and once it is stored, Committed.
// After a batch that may not have been stored, the next must start with Load.
type Stepper struct {
	config      *config.Broker
	machine     *machine
	detector    *detector
	inspections map[int32][]protocol.PartitionID
}

// NewStepper returns a new controller. afterIsolation says that its predecessor yielded.
func NewStepper(cfg *config.Broker, afterIsolation bool, now time.Time) *Stepper {
	s := &Stepper{config: cfg, detector: newDetector(timingOf(cfg), none, now)}
	s.detector.inherit(succession{afterIsolation: afterIsolation}, now)
	return s
}

// Load forgets all that was not stored, and begins the batch that takes over image.
func (s *Stepper) Load(image *metadata.Image, clusterID string, now time.Time) {
	s.machine = newMachine(s.config, now)
	s.machine.begin(image, now)
	s.machine.takeOver(clusterID)
}

// Begin starts a batch by fencing and unfencing. It returns false if the controller must yield.
func (s *Stepper) Begin(image *metadata.Image, now time.Time) bool {
	s.detector.advance(now)
	v := s.detector.judge()
	s.machine.begin(image, now)
	s.machine.setFenced(v.unfence, false)
	s.machine.setFenced(v.fence, true)
	s.machine.reviewRecoveries()
	return !v.isolated
}

// Finish returns the image to store.
func (s *Stepper) Finish() *metadata.Image {
	next, _ := s.machine.finish()
	return next
}

// Committed says that the batch is stored.
func (s *Stepper) Committed(image *metadata.Image, now time.Time) {
	s.detector.follow(image, now)
	s.inspections = s.machine.inspections()
}

// Heartbeat may be called at any time. It returns the logs whose ends the controller wants.
func (s *Stepper) Heartbeat(node int32, incarnation protocol.UUID, now time.Time) []protocol.PartitionID {
	s.detector.heartbeat(heartbeat{node, incarnation}, now)
	return s.inspections[node]
}

// Register admits a broker's process, which lacks the missing logs and cannot use the offline ones.
func (s *Stepper) Register(cfg *config.Broker, broker metadata.Broker, lostUnsynced bool, missing, offline []protocol.PartitionID) error {
	broker.MinISR = staticMinISR(cfg)
	r := &registration{Node: metadata.Node{ID: broker.ID}, Broker: &broker, LostUnsynced: lostUnsynced, Missing: missing, Offline: offline}
	return s.machine.register(r, s.detector.hears(broker.ID))
}

// SetHealth records a broker's stall and its failed logs, unless a report with a higher number has.
func (s *Stepper) SetHealth(broker Member, number int64, stalled bool, offline []protocol.PartitionID) error {
	return s.machine.setHealth(&health{broker, number, stalled, offline})
}

// TakeLogEnds accepts the ends that a broker read while it had image.
func (s *Stepper) TakeLogEnds(broker Member, image *metadata.Image, ends []LogEnd) error {
	return s.machine.takeLogEnds(newLogEndsReport(broker, image, ends))
}

// ShutDown hands a broker's leaderships to others.
func (s *Stepper) ShutDown(broker Member) error { return s.machine.shutDown(broker) }

// AlterISR decides a leader's proposals.
func (s *Stepper) AlterISR(leader Member, changes []ISRChange) ([]ISRResult, error) {
	states, errs, err := s.machine.alterISR(&isrChanges{leader, changes})
	return isrResults(states, errs), err
}

// AllocateProducerIDs returns a block of IDs.
func (s *Stepper) AllocateProducerIDs() (first, count int64) {
	return s.machine.handle(&request{AllocateProducerIDs: true}).FirstProducerID, producerIDBlock
}

// CreateTopic creates a topic unless one has the ID.
func (s *Stepper) CreateTopic(topic NewTopic, id protocol.TopicID) error {
	_, err := s.machine.createTopic(topicSpec{NewTopic: topic, ID: id}, false)
	return err
}

// AlterConfigs changes dynamic settings.
func (s *Stepper) AlterConfigs(change ConfigChange) error {
	return s.machine.alterConfigs(change, false)
}

// Reassign starts, redirects or cancels a reassignment.
func (s *Stepper) Reassign(move Reassignment) error { return s.machine.reassign(move, false) }

// ReturnToPreferredLeaders gives each partition to its first replica, if that is in sync.
func (s *Stepper) ReturnToPreferredLeaders() { s.machine.returnToPreferredLeaders() }
