// Package config holds the table of every setting and turns files, variables and
// dynamic overrides into validated, typed values.
package config

import (
	"net"
	"strconv"
	"time"
)

// Broker is a node's effective configuration. It is immutable.
//
// A field's tag names its row in the settings table. Untagged fields are derived from several rows.
type Broker struct {
	// Identity and topology.
	NodeID                       int32 `setting:"node.id"`
	IsBroker, IsController       bool
	ClusterID                    string     `setting:"cluster.id"` // empty if the first start chooses one
	BrokerRack                   string     `setting:"broker.rack"`
	Listeners                    []Listener // client listeners; an empty Host means every interface
	AdvertisedListeners          []Listener // one per entry of Listeners, in the same order; Port 0 means the bound port
	InterBrokerListenerName      string
	ControllerListener           *Listener // nil on a lone node and on broker-only nodes
	AdvertisedControllerListener *Listener // where others reach ControllerListener; nil if that is nil
	Voters                       []Voter   // empty on a lone node and with an external etcd
	ClusterExpectedSize          int       `setting:"cluster.expected.size"` // brokers that the cluster is meant to have, at least 1
	Etcd                         Etcd
	MemoryMaxBytes               int64  `setting:"memory.max.bytes"` // see MemoryShares
	LogLevel                     string `setting:"logger.level"`

	// Network.
	SocketRequestMaxBytes                int   `setting:"socket.request.max.bytes"`
	SocketSendBufferBytes                int   `setting:"socket.send.buffer.bytes"`    // -1 leaves it to the kernel
	SocketReceiveBufferBytes             int   `setting:"socket.receive.buffer.bytes"` // -1 leaves it to the kernel
	QueuedMaxRequestBytes                int64 `setting:"queued.max.request.bytes"`    // at least SocketRequestMaxBytes
	MaxConnections                       int   `setting:"max.connections"`
	MaxConnectionsPerIP                  int   `setting:"max.connections.per.ip"`
	MaxConnectionsPerIPOverrides         []HostLimit
	MaxConnectionCreationRate            int           `setting:"max.connection.creation.rate"` // a second
	ConnectionsMaxIdle                   time.Duration `setting:"connections.max.idle.ms"`      // negative means never
	RequestTimeout                       time.Duration `setting:"request.timeout.ms"`
	FetchMaxBytes                        int           `setting:"fetch.max.bytes"`
	MaxIncrementalFetchSessionCacheSlots int           `setting:"max.incremental.fetch.session.cache.slots"`
	MaxRequestPartitionSizeLimit         int           `setting:"max.request.partition.size.limit"`

	// Topics.
	AutoCreateTopicsEnable   bool  `setting:"auto.create.topics.enable"`
	DeleteTopicEnable        bool  `setting:"delete.topic.enable"`
	NumPartitions            int32 `setting:"num.partitions"`
	DefaultReplicationFactor int   `setting:"default.replication.factor"` // unless set, 3 or ClusterExpectedSize if smaller

	// Storage.
	LogDirs                       []string      `setting:"log.dirs"`
	MetadataLogDir                string        `setting:"metadata.log.dir"`
	LogTailCacheBytes             int64         `setting:"log.tail.cache.bytes"`
	LogRetentionCheckInterval     time.Duration `setting:"log.retention.check.interval.ms"`
	LogScrubInterval              time.Duration `setting:"log.scrub.interval.ms"`
	LogScrubBytesPerSecond        int64         `setting:"log.scrub.bytes.per.second"`
	LogCleanerEnable              bool          `setting:"log.cleaner.enable"`
	LogCleanerBackoff             time.Duration `setting:"log.cleaner.backoff.ms"`
	LogCleanerDedupeBufferSize    int64         `setting:"log.cleaner.dedupe.buffer.size"`
	LogCleanerIOMaxBytesPerSecond float64       `setting:"log.cleaner.io.max.bytes.per.second"`

	// Replication.
	ReplicaLagTimeMax                      time.Duration `setting:"replica.lag.time.max.ms"`
	ReplicaFetchWaitMax                    time.Duration `setting:"replica.fetch.wait.max.ms"`
	ReplicaFetchBackoff                    time.Duration `setting:"replica.fetch.backoff.ms"`
	ReplicaSocketTimeout                   time.Duration `setting:"replica.socket.timeout.ms"`
	ReplicaFetchMinBytes                   int           `setting:"replica.fetch.min.bytes"`
	ReplicaFetchMaxBytes                   int           `setting:"replica.fetch.max.bytes"`
	ReplicaFetchResponseMaxBytes           int           `setting:"replica.fetch.response.max.bytes"`
	NumReplicaFetchers                     int           `setting:"num.replica.fetchers"`
	RackAwareReplicaSelector               bool          // consumers may fetch from a follower in their rack
	LeaderReplicationThrottledRate         int64         `setting:"leader.replication.throttled.rate"` // bytes a second; MaxInt64 if unlimited
	FollowerReplicationThrottledRate       int64         `setting:"follower.replication.throttled.rate"`
	BalancerBytesPerSecond                 int64         `setting:"balancer.bytes.per.second"`
	ReplicaAlterLogDirsIOMaxBytesPerSecond int64         `setting:"replica.alter.log.dirs.io.max.bytes.per.second"`

	// Controller and failure detection.
	BrokerHeartbeatInterval          time.Duration `setting:"broker.heartbeat.interval.ms"`
	BrokerSessionTimeout             time.Duration `setting:"broker.session.timeout.ms"`
	InitialBrokerRegistrationTimeout time.Duration `setting:"initial.broker.registration.timeout.ms"`
	ControllerQuorumElectionTimeout  time.Duration `setting:"controller.quorum.election.timeout.ms"` // of the embedded etcd
	LogDirFailureTimeout             time.Duration `setting:"log.dir.failure.timeout.ms"`            // a disk stalled this long counts as hung
	AutoLeaderRebalanceEnable        bool          `setting:"auto.leader.rebalance.enable"`
	LeaderImbalanceCheckInterval     time.Duration `setting:"leader.imbalance.check.interval.seconds"`
	ControlledShutdownEnable         bool          `setting:"controlled.shutdown.enable"`

	// Groups and offsets.
	GroupCoordinatorRebalanceProtocols []string      `setting:"group.coordinator.rebalance.protocols"`
	GroupMinSessionTimeout             time.Duration `setting:"group.min.session.timeout.ms"`
	GroupMaxSessionTimeout             time.Duration `setting:"group.max.session.timeout.ms"`
	GroupInitialRebalanceDelay         time.Duration `setting:"group.initial.rebalance.delay.ms"`
	GroupCoordinatorMaxBytes           int64         `setting:"group.coordinator.max.bytes"`
	GroupMaxSize                       int           `setting:"group.max.size"`
	GroupConsumerMaxSize               int           `setting:"group.consumer.max.size"`
	GroupConsumerAssignors             []string      // "uniform" and "range"; the first is the default
	GroupConsumerMigrationPolicy       string        `setting:"group.consumer.migration.policy"` // bidirectional, upgrade, downgrade or disabled
	OffsetMetadataMaxBytes             int           `setting:"offset.metadata.max.bytes"`
	OffsetsRetention                   time.Duration `setting:"offsets.retention.minutes"`
	OffsetsRetentionCheckInterval      time.Duration `setting:"offsets.retention.check.interval.ms"`
	OffsetsCommitTimeout               time.Duration `setting:"offsets.commit.timeout.ms"`
	OffsetsTopicNumPartitions          int32         `setting:"offsets.topic.num.partitions"`
	OffsetsTopicReplicationFactor      int           `setting:"offsets.topic.replication.factor"` // see IsSet
	OffsetsTopicSegmentBytes           int64         `setting:"offsets.topic.segment.bytes"`
	Share                              Share

	// Transactions and producer IDs.
	TransactionMaxTimeout                              time.Duration `setting:"transaction.max.timeout.ms"`
	TransactionalIDExpiration                          time.Duration `setting:"transactional.id.expiration.ms"`
	TransactionRemoveExpiredTransactionCleanupInterval time.Duration `setting:"transaction.remove.expired.transaction.cleanup.interval.ms"`
	TransactionPartitionVerificationEnable             bool          `setting:"transaction.partition.verification.enable"`
	TransactionStateLogNumPartitions                   int32         `setting:"transaction.state.log.num.partitions"`
	TransactionStateLogReplicationFactor               int           `setting:"transaction.state.log.replication.factor"` // see IsSet
	TransactionStateLogMinISR                          int           `setting:"transaction.state.log.min.isr"`            // see IsSet
	TransactionStateLogSegmentBytes                    int64         `setting:"transaction.state.log.segment.bytes"`
	ProducerIDExpiration                               time.Duration `setting:"producer.id.expiration.ms"`
	ProducerIDExpirationCheckInterval                  time.Duration `setting:"producer.id.expiration.check.interval.ms"`

	values                      values
	protocols                   map[string]string // of the listeners in use, by name
	smallTopic, replicatedTopic *Topic            // without overrides
	group                       *Group            // without overrides
}

// Listener is a named address.
type Listener struct {
	Name, Host string
	Port       int
}

// Address returns host:port.
func (l Listener) Address() string { return net.JoinHostPort(l.Host, strconv.Itoa(l.Port)) }

// Voter is a member of the embedded etcd cluster, at its controller listener.
type Voter struct {
	ID   int32 // -1 if the voter comes from controller.quorum.bootstrap.servers
	Host string
	Port int
}

// Address returns host:port.
func (v Voter) Address() string { return net.JoinHostPort(v.Host, strconv.Itoa(v.Port)) }

// Etcd configures the metadata store. Without endpoints, etcd is embedded.
type Etcd struct {
	Endpoints []string `setting:"etcd.endpoints"`
	Prefix    string   `setting:"etcd.prefix"`
	Username  string   `setting:"etcd.username"`
	Password  string   `setting:"etcd.password"`
	CAFile    string   `setting:"etcd.ca.file"`
	CertFile  string   `setting:"etcd.cert.file"`
	KeyFile   string   `setting:"etcd.key.file"`

	QuotaBytes int64 `setting:"etcd.quota.bytes"` // of the embedded etcd
}
