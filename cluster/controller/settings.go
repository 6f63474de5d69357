package controller

import (
	"encoding/json"
	"maps"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

const (
	minISRSetting  = "min.insync.replicas"
	uncleanSetting = "unclean.leader.election.enable"

	maxConfigBytes      = 768 << 10 // of one resource; it must fit in a transaction
	maxGroupNameBytes   = 1024
	maxConfiguredGroups = 100_000
)

// ConfigChange alters the dynamic settings of one topic, group or broker.
type ConfigChange struct {
	Scope   config.Scope
	Name    string // a broker is named by its ID, and all brokers by ""
	Changes []config.Change
	Replace bool // drop every setting that Changes does not name
}

// settings caches, within a batch, what is asked for once per partition.
type settings struct {
	config  *config.Broker
	minISR  map[int32][3]int32
	unclean map[protocol.TopicID]bool
}

// config returns the controller's configuration with the cluster-wide dynamic settings.
func (m *machine) config() *config.Broker {
	if m.settings.config == nil {
		m.settings.config = m.static.WithDynamic(m.draft.BrokerConfigs(none), nil)
	}
	return m.settings.config
}

func (m *machine) uncleanAllowed(topic *metadata.Topic) bool {
	allowed, ok := m.settings.unclean[topic.ID]
	if !ok {
		if m.settings.unclean == nil {
			m.settings.unclean = map[protocol.TopicID]bool{}
		}
		allowed = m.config().Topic(topic.Configs, 1).UncleanLeaderElectionEnable
		m.settings.unclean[topic.ID] = allowed
	}
	return allowed
}

// minISR returns the lowest min.insync.replicas that any of the replicas would apply as leader, so
// that recording it in the partition never makes a leader stricter than its own settings.
func (m *machine) minISR(topic *metadata.Topic, replicas []int32) int32 {
	lowest := int32(len(replicas))
	if own, ok := minISRIn(topic.Configs); ok {
		return min(lowest, own)
	}
	for _, id := range replicas {
		if broker := m.draft.Brokers[id]; broker != nil {
			lowest = min(lowest, m.brokerMinISR(broker)[min(len(replicas), len(broker.MinISR))-1])
		}
	}
	return max(lowest, 1)
}

func (m *machine) brokerMinISR(broker *metadata.Broker) [3]int32 {
	byReplicas, ok := m.settings.minISR[broker.ID]
	if ok {
		return byReplicas
	}
	byReplicas = broker.MinISR
	for _, scope := range []int32{none, broker.ID} {
		if dynamic, ok := minISRIn(m.draft.BrokerConfigs(scope)); ok {
			byReplicas = [3]int32{dynamic, dynamic, dynamic}
		}
	}
	if m.settings.minISR == nil {
		m.settings.minISR = map[int32][3]int32{}
	}
	m.settings.minISR[broker.ID] = byReplicas
	return byReplicas
}

func minISRIn(configs map[string]string) (int32, bool) {
	text, ok := configs[minISRSetting]
	if !ok {
		return 0, false
	}
	value, err := strconv.Atoi(strings.TrimSpace(text))
	return int32(min(max(value, 1), math.MaxInt32)), err == nil
}

// staticMinISR fills metadata.Broker.MinISR.
func staticMinISR(cfg *config.Broker) (byReplicas [3]int32) {
	for i := range byReplicas {
		byReplicas[i] = int32(cfg.Topic(nil, i+1).MinInsyncReplicas)
	}
	return byReplicas
}

func (m *machine) alterConfigs(change ConfigChange, validateOnly bool) error {
	current, store, err := m.configsOf(change.Scope, change.Name)
	if err != nil {
		return err
	}
	base := current
	if change.Replace {
		base = nil
	}
	next, err := m.validConfigs(change.Scope, base, change.Changes)
	if err != nil || validateOnly || maps.Equal(current, next) {
		return err
	}
	store(next)
	m.settings = settings{}
	if current[minISRSetting] == next[minISRSetting] && current[uncleanSetting] == next[uncleanSetting] {
		return nil
	}
	if change.Scope != config.ScopeTopic {
		m.settleAll()
		return nil
	}
	topic := m.draft.Topic(change.Name)
	for i := range topic.Partitions {
		m.update(protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, nil)
	}
	return nil
}

func (m *machine) validConfigs(scope config.Scope, current map[string]string, changes []config.Change) (map[string]string, error) {
	next, err := m.config().Alter(scope, current, changes)
	if err != nil {
		if protocol.CodeOf(err) == kerr.UnknownServerError.Code {
			err = protocol.Errorf(kerr.InvalidConfig, "%v", err)
		}
		return nil, err
	}
	if encoded, err := json.Marshal(next); err != nil || len(encoded) > maxConfigBytes {
		return nil, protocol.Errorf(kerr.InvalidConfig, "The settings of one resource may take at most %d bytes.", maxConfigBytes)
	}
	return next, nil
}

// configsOf returns a resource's dynamic settings and the way to replace them.
func (m *machine) configsOf(scope config.Scope, name string) (map[string]string, func(map[string]string), error) {
	switch scope {
	case config.ScopeTopic:
		topic := m.draft.Topic(name)
		if topic == nil {
			return nil, nil, unknownTopic(name)
		}
		return topic.Configs, func(configs map[string]string) {
			next := *topic
			next.Configs = configs
			m.draft.SetTopic(next)
		}, nil
	case config.ScopeGroup:
		if name == "" || len(name) > maxGroupNameBytes {
			return nil, nil, protocol.Errorf(kerr.InvalidRequest, "A configured group needs a name of 1 to %d bytes.", maxGroupNameBytes)
		}
		current := m.draft.GroupConfigs(name)
		if current == nil && m.draft.ConfigCount() >= maxConfiguredGroups {
			return nil, nil, protocol.Errorf(kerr.PolicyViolation, "At most %d groups may have settings of their own.", maxConfiguredGroups)
		}
		return current, func(configs map[string]string) { m.draft.SetGroupConfigs(name, configs) }, nil
	default:
		id := int32(none)
		if name != "" {
			parsed, err := strconv.ParseUint(name, 10, 31)
			if id = int32(parsed); err != nil || m.draft.Nodes[id] == nil {
				return nil, nil, protocol.Errorf(kerr.InvalidRequest, "No node with ID %q is registered.", name)
			}
		}
		return m.draft.BrokerConfigs(id), func(configs map[string]string) { m.draft.SetBrokerConfigs(id, configs) }, nil
	}
}
