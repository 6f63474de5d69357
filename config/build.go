package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// build turns valid static values into a Broker, checking the rules that span settings.
func build(static map[string]string, host machine) (*Broker, error) {
	b := &Broker{values: values{static: static, derived: map[string]string{}}}
	if err := b.readTopology(host); err != nil {
		return nil, err
	}
	if err := b.deriveDefaults(host); err != nil {
		return nil, err
	}
	b.decode()
	if err := b.checkRelations(); err != nil {
		return nil, err
	}
	if err := b.checkSecurity(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Broker) view() view { return view{values: b.values, scope: ScopeBroker} }

// IsSet reports whether a broker setting has a value other than by default.
func (b *Broker) IsSet(name string) bool { return b.view().isSet(name) }

// WithDynamic returns b with these dynamic settings in place of any it had. Values that this release does not accept are passed over.
func (b *Broker) WithDynamic(clusterWide, own map[string]string) *Broker {
	next := *b
	next.values.clusterWide, next.values.own = usableDynamic(clusterWide), usableDynamic(own)
	next.decode()
	return &next
}

func usableDynamic(stored map[string]string) map[string]string {
	usable := map[string]string{}
	for name, value := range stored {
		if s := tables[ScopeBroker].find(name); s != nil && s.dynamic {
			if clean, err := s.validate(value); err == nil {
				usable[name] = clean
			}
		}
	}
	return usable
}

func (b *Broker) deriveDefaults(host machine) error {
	v, derived := b.view(), b.values.derived
	size := max(1, len(b.Voters))
	if len(b.Etcd.Endpoints) > 0 {
		size = safeReplicas
	}
	derived["cluster.expected.size"] = strconv.Itoa(size)
	size = int(wholeNumber(v.get("cluster.expected.size")))
	for _, name := range []string{"default.replication.factor", "offsets.topic.replication.factor", "transaction.state.log.replication.factor"} {
		derived[name] = strconv.Itoa(min(size, safeReplicas))
	}
	if size < safeReplicas {
		derived["transaction.state.log.min.isr"] = "1"
	}
	if size == 1 {
		derived["group.initial.rebalance.delay.ms"] = "0"
	}
	// A file that sets only one of this pair was written against Kafka's slower default for the other.
	heartbeat, session := wholeNumber(v.get("broker.heartbeat.interval.ms")), wholeNumber(v.get("broker.session.timeout.ms"))
	if v.isSet("broker.session.timeout.ms") {
		derived["broker.heartbeat.interval.ms"] = strconv.FormatInt(max(1, min(heartbeat, session/4)), 10)
	} else {
		derived["broker.session.timeout.ms"] = strconv.FormatInt(max(session, 4*heartbeat), 10)
	}
	b.deriveMemory(host)
	if host.container {
		derived["log.dir"] = host.dataDir
	}
	dirs := splitList(v.get("log.dirs"))
	if len(dirs) == 0 {
		return errors.New("log.dirs names no directory; give at least one")
	}
	derived["metadata.log.dir"] = dirs[0]
	return nil
}

// decode fills the fields from the layers.
func (b *Broker) decode() {
	v := b.view()
	v.fill(b)
	v.fill(&b.Share)
	b.LogLevel = strings.ToLower(b.LogLevel)
	b.GroupConsumerMigrationPolicy = strings.ToLower(b.GroupConsumerMigrationPolicy)
	b.GroupCoordinatorRebalanceProtocols = splitList(strings.ToLower(v.get("group.coordinator.rebalance.protocols")))
	b.GroupConsumerAssignors = assignorNames(v.get("group.consumer.assignors"))
	b.MaxConnectionsPerIPOverrides, _ = parseHostLimits(v.get("max.connections.per.ip.overrides"))
	b.RackAwareReplicaSelector = v.get("replica.selector.class") == rackAwareSelector
	if b.QueuedMaxRequestBytes <= 0 {
		b.QueuedMaxRequestBytes = b.MemoryMaxBytes / 4
	}
	b.QueuedMaxRequestBytes = max(b.QueuedMaxRequestBytes, int64(b.SocketRequestMaxBytes))
	b.smallTopic, b.replicatedTopic = b.topicView(nil, 1).topic(), b.topicView(nil, safeReplicas).topic()
	b.group = b.groupView(nil).group()
}

// assignorNames accepts short names and Kafka's class names. It returns nil if any item is neither.
func assignorNames(value string) []string {
	names := splitList(value)
	for i, name := range names {
		switch strings.TrimPrefix(name, "org.apache.kafka.coordinator.group.assignor.") {
		case "uniform", "UniformAssignor":
			names[i] = "uniform"
		case "range", "RangeAssignor":
			names[i] = "range"
		default:
			return nil
		}
	}
	return names
}

func (b *Broker) checkRelations() error {
	v := b.view()
	for _, pair := range [][2]string{
		{"log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"},
		{"replica.fetch.wait.max.ms", "replica.lag.time.max.ms"},
		{"replica.fetch.wait.max.ms", "replica.socket.timeout.ms"},
		{"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
	} {
		if err := v.atMost(pair[0], pair[1]); err != nil {
			return err
		}
	}
	switch {
	case !slices.Contains(b.GroupCoordinatorRebalanceProtocols, "classic"):
		return errors.New("group.coordinator.rebalance.protocols must include classic")
	case b.MaxConnectionsPerIP == 0 && len(b.MaxConnectionsPerIPOverrides) == 0:
		return errors.New("max.connections.per.ip=0 admits nobody; raise it or set max.connections.per.ip.overrides")
	case v.isSet("etcd.quota.bytes") && len(b.Etcd.Endpoints) > 0:
		return errors.New("etcd.quota.bytes is for the embedded etcd; remove it and set the quota on the external one")
	case b.Etcd.Password != "" && b.Etcd.Username == "":
		return errors.New("etcd.password is set without etcd.username; set both or neither")
	case (b.Etcd.CertFile == "") != (b.Etcd.KeyFile == ""):
		return errors.New("only one of etcd.cert.file and etcd.key.file is set; set both or neither")
	}
	for _, name := range slices.Sorted(maps.Keys(b.values.static)) {
		if strings.HasPrefix(name, "etcd.") && name != "etcd.endpoints" && name != "etcd.quota.bytes" && len(b.Etcd.Endpoints) == 0 {
			return fmt.Errorf("%s is for an external etcd; set etcd.endpoints or remove it", name)
		}
	}
	if err := shorter("broker.heartbeat.interval.ms", b.BrokerHeartbeatInterval, "broker.session.timeout.ms", b.BrokerSessionTimeout); err != nil {
		return err
	}
	return b.checkGroupDefaults()
}

func (v view) atMost(low, high string) error {
	if wholeNumber(v.get(low)) > wholeNumber(v.get(high)) {
		return fmt.Errorf("%s=%s is above %s=%s; lower the first or raise the second", low, v.get(low), high, v.get(high))
	}
	return nil
}

func shorter(heartbeatName string, heartbeat time.Duration, sessionName string, session time.Duration) error {
	if heartbeat >= session {
		return fmt.Errorf("%s=%d must be less than %s=%d", heartbeatName, heartbeat.Milliseconds(), sessionName, session.Milliseconds())
	}
	return nil
}
