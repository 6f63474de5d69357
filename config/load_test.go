package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNothingSetGivesOneNodeOnLoopback(t *testing.T) {
	b, notices := load(t, Sources{})
	loopback := []Listener{{"PLAINTEXT", "127.0.0.1", 9092}}
	equal(t, "listeners", b.Listeners, loopback)
	equal(t, "advertised", b.AdvertisedListeners, loopback)
	equal(t, "controller listener", b.ControllerListener, nil)
	equal(t, "directories", append(b.LogDirs, b.MetadataLogDir), []string{"./weir-data", "./weir-data"})
	equal(t, "rebalance delay", b.GroupInitialRebalanceDelay, 0)
	equal(t, "syncing", b.Topic(nil, 1).Sync, true)
	equal(t, "notices", notices, nil)
}

func TestKafkasStockFilesLoad(t *testing.T) {
	for name, want := range map[string]string{
		"server":     "1 true true [{PLAINTEXT localhost 9092}] &{CONTROLLER localhost 9093}",
		"broker":     "2 true false [{PLAINTEXT localhost 9092}] <nil>",
		"controller": "1 false true [] &{CONTROLLER localhost 9093}",
	} {
		b, notices := load(t, Sources{File: "testdata/" + name + ".properties"})
		equal(t, name, fmt.Sprint(b.NodeID, b.IsBroker, b.IsController, b.AdvertisedListeners, b.AdvertisedControllerListener), want)
		equal(t, "voters", b.Voters, []Voter{{-1, "localhost", 9093}})
		equal(t, "first notice", notices[:1], []Notice{{Message: InertMessage, Settings: []string{
			"num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir",
			"share.coordinator.state.topic.min.isr", "share.coordinator.state.topic.replication.factor",
		}}})
		equal(t, "a warning", slices.ContainsFunc(notices, func(n Notice) bool { return n.Warning }), false)
	}
}

func TestSettingForTheOtherRoleIsNamed(t *testing.T) {
	_, notices := load(t, Sources{Overrides: strings.Fields(voter + "process.roles=controller default.replication.factor=2")})
	equal(t, "notices", notices, []Notice{{
		Message: "these settings take effect on brokers, not on this controller", Settings: []string{"default.replication.factor"},
	}})
}

func TestFilesMeanTheSameHoweverTheyWereSaved(t *testing.T) {
	const plain = "num.partitions=7\nlog.dirs=/données/${x},/b\nlog.sync=false\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain":  plain,
		"BOM":    "\ufeff" + plain,
		"UTF-16": utf16,
		"CRLF":   strings.ReplaceAll(plain, "\n", "\r\n"),
		"spaces": "  num.partitions = 7 \t\n\nlog.dirs : /données/${x} , /b,\nlog.sync FALSE\u00a0",
		"folded": "# caf\xe9\r\nnum.partitions=7\r\nlog.dirs=/données/${x},\\\r\n    /b\r\nlog.sync=false",
	} {
		b, notices := load(t, Sources{File: file(t, content)})
		equal(t, name, fmt.Sprint(b.NumPartitions, b.LogDirs, b.Topic(nil, 1).Sync, notices), "7 [/données/${x} /b] false []")
	}
}

func TestUnreadableInputNamesTheCause(t *testing.T) {
	for want, sources := range map[string]Sources{
		"no such file":                 {File: "testdata/missing"},
		"save it as UTF-8":             {File: file(t, "log.dirs=/donn\xe9es")},
		"holds no settings":            {File: file(t, "")},
		"whole number":                 {File: file(t, "num.partitions=3 # three")},
		"write it as key=value":        {Overrides: []string{"num.partitions"}},
		`rename it to "KAFKA_NODE_ID"`: {Environ: []string{"KAFKA_CFG_NODE_ID=1"}},
	} {
		_, _, err := Load(sources)
		failsWith(t, want, err, want)
	}
}

func TestOverridesBeatVariablesAndVariablesBeatTheFile(t *testing.T) {
	b, _ := load(t, Sources{
		File:      file(t, "num.partitions=2\nbroker.rack=file\nnode.id=5"),
		Environ:   []string{"KAFKA_NUM_PARTITIONS=3", "KAFKA_BROKER_RACK=a=b", "CLUSTER_ID=c", "KAFKA_LOG4J_ROOT_LOGLEVEL=TRACE", "HOME=/"},
		Overrides: []string{"num.partitions=4"},
	})
	equal(t, "values", fmt.Sprintln(b.NodeID, b.BrokerRack, b.NumPartitions, b.ClusterID, b.LogLevel), "5 a=b 4 c debug\n")
}

func TestIgnoredSettingsAreNamedWithoutTheirValues(t *testing.T) {
	_, notices := load(t, Sources{Environ: []string{
		"KAFKA_HEAP_OPTS=secret", "KAFKA_NUM_PARTITONS=secret", "KAFKA_SSL_PROVIDER=secret",
		"KAFKA_LISTENER_NAME_A__B_SCRAM___SHA___256_SASL_JAAS_CONFIG=secret",
	}})
	equal(t, "notices", notices, []Notice{
		{Message: "variables for the JVM have no effect in weir", Settings: []string{"KAFKA_HEAP_OPTS"}},
		{Warning: true, Message: "unknown setting ignored", Settings: []string{"num.partitons"}, Nearest: "num.partitions"},
		{Message: InertMessage, Settings: []string{"ssl.provider"}},
		{Warning: true, Message: "these settings are for a client listener or mechanism that this node does not have",
			Settings: []string{"listener.name.a_b.scram-sha-256.sasl.jaas.config"}},
	})
}

func TestStrayLineOfAKeyStaysOutOfTheLog(t *testing.T) {
	_, notices := load(t, Sources{File: file(t, "ssl.keystore.key=first\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC")})
	equal(t, "unknown name", notices[0].Settings, []string{"MIIE..."})
}

func TestContainerKeepsDataOnAVolumeMountedForKafka(t *testing.T) {
	const image = "9 1 8:1 /volumes/a/_data /var/lib/kafka/data rw - ext4 /dev/sda1 rw\n"
	for mounts, want := range map[string]string{
		image: "/var/lib/kafka/data",
		image + "10 1 8:1 /volumes/b/_data /tmp/kafka-logs rw - ext4 /dev/sda1 rw\n": "/tmp/kafka-logs",
		image + "10 1 8:1 /tmp/kafka-logs /backup rw - ext4 /dev/sda1 rw\n":          "/var/lib/kafka/data",
	} {
		equal(t, mounts, containerDataDir(mounts), want)
	}
}

func TestContainerIsReachableAsKafkasImageIs(t *testing.T) {
	b, _ := load(t, Sources{Environ: []string{containerVariable}})
	equal(t, "bare", fmt.Sprint(b.Listeners, b.AdvertisedListeners, b.LogDirs), "[{PLAINTEXT  9092}] [{PLAINTEXT localhost 9092}] [/var/lib/kafka/data]")
	b, _ = load(t, Sources{Environ: []string{
		containerVariable, "KAFKA_ADVERTISED_LISTENERS=IN://kafka:1,OUT://[::1]:2", "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=IN:PLAINTEXT,OUT:PLAINTEXT",
	}})
	equal(t, "listeners from advertised ones", b.Listeners, []Listener{{"IN", "", 1}, {"OUT", "", 2}})
}

func TestUnsafeOrContradictorySettingsStopStartUp(t *testing.T) {
	for words, want := range map[string]string{
		voter + "listener.security.protocol.map=CONTROLLER:SSL": "CONTROLLER, which uses SSL",
		"authorizer.class.name=com.example.Authorizer":          "StandardAuthorizer",
		"super.users=admin":                                              "User:admin",
		"authorizer.classname=StandardAuthorizer":                        "nearest is authorizer.class.name",
		"security.inter.broker.protocol=SSL":                             "names no listener",
		"create.topic.policy.class.name=P":                               "Java plug-ins",
		"remote.log.storage.system.enable=true":                          "tiered storage",
		"listener.name.a.max.connections=1":                              "single listeners",
		"zookeeper.connect=zk:2181":                                      "controller.quorum.voters=1@",
		"controller.quorum.voter=1@a:1":                                  "nearest is controller.quorum.voters",
		"process.roles=broker":                                           "needs other nodes",
		"cluster.expected.size=3":                                        "needs other nodes",
		"listeners=PLAINTEXT://:1,CONTROLLER://:2":                       "no cluster is named",
		"controller.quorum.voters=1@a:1":                                 "node.id is not set",
		"node.id=1 controller.quorum.voters=a:1":                         "id@host:port",
		"node.id=1 controller.quorum.voters=1@a:1,1@b:1":                 "repeats",
		"node.id=1 controller.quorum.bootstrap.servers=a:1":              "process.roles",
		"node.id=1 broker.id=2":                                          "differ",
		voter + "etcd.endpoints=a:1":                                     "both set",
		voter + "process.roles=broker":                                   "lacks the controller role",
		voter + "node.id=4 process.roles=controller":                     "not in controller.quorum.voters",
		voter + "listeners=PLAINTEXT://:1":                               "needs a controller listener",
		voter + "listeners=CONTROLLER://:1":                              "needs a listener for clients",
		"listeners=localhost:9092":                                       "NAME://host:port",
		"listeners=PLAINTEXT://:65536":                                   "NAME://host:port",
		"listeners=A://:1":                                               "add A:PLAINTEXT",
		voter + "listeners=PLAINTEXT://:1,CONTROLLER://a:1":              "share port 1",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1":                     "cannot connect",
		"advertised.listeners=B://a:1":                                   "listeners does not",
		"inter.broker.listener.name=B":                                   "not a client listener",
		"log.dir=,":                                                      "no directory",
		"etcd.username=u":                                                "set etcd.endpoints",
		"num.partitions=0":                                               "at least 1",
		"num.io.threads=many":                                            "whole number",
		"log.sync=yes":                                                   "true or false",
		"log.cleaner.min.cleanable.ratio=NaN":                            "a number",
		"group.consumer.assignors=com.example.Mine":                      "uniform, range",
		"group.coordinator.rebalance.protocols=consumer":                 "classic",
		"group.consumer.session.timeout.ms=1000":                         "group.consumer.min.session.timeout.ms=45000 is above",
		"broker.heartbeat.interval.ms=900 broker.session.timeout.ms=900": "less than",
	} {
		_, err := FromMap(settings(words))
		failsWith(t, words, err, want)
	}
}

func TestDefaultsFollowTheConfiguredSize(t *testing.T) {
	for words, want := range map[string]int{
		"":                                     1,
		voter:                                  3,
		voter + "cluster.expected.size=2":      2,
		voter + "cluster.expected.size=9":      3,
		voter + "default.replication.factor=1": 1,
		"node.id=1 process.roles=broker etcd.endpoints=a:1": 3,
	} {
		equal(t, words, broker(t, words).DefaultReplicationFactor, want)
	}
	equal(t, "a default counts as set", broker(t, voter).IsSet("offsets.topic.replication.factor"), false)
}

func TestVoterListensAndIsReachedWhereTheQuorumSays(t *testing.T) {
	b := broker(t, voter)
	equal(t, "bound", b.ControllerListener, &Listener{"CONTROLLER", "", 9093})
	equal(t, "advertised", b.AdvertisedControllerListener, &Listener{"CONTROLLER", "a", 9093})
	b = broker(t, "broker.id=4 controller.quorum.voters=1@a:9093")
	equal(t, "a node outside the quorum", fmt.Sprint(b.NodeID, b.IsBroker, b.IsController), "4 true false")
}

func TestDurationsUseTheirUnitAndNeverOverflow(t *testing.T) {
	b := broker(t, "offsets.retention.minutes=2 leader.imbalance.check.interval.seconds=3 connections.max.idle.ms="+maxLong)
	equal(t, "minutes", b.OffsetsRetention, 2*time.Minute)
	equal(t, "seconds", b.LeaderImbalanceCheckInterval, 3*time.Second)
	equal(t, "over a century", b.ConnectionsMaxIdle > 100*365*24*time.Hour, true)
}

func TestOneFailureDetectionSettingMovesTheOther(t *testing.T) {
	equal(t, "session", broker(t, "broker.heartbeat.interval.ms=2000").BrokerSessionTimeout, 8*time.Second)
	equal(t, "heartbeat", broker(t, "broker.session.timeout.ms=200").BrokerHeartbeatInterval, 50*time.Millisecond)
}
