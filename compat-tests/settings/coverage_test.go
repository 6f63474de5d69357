package settings

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// testedElsewhere lists the settings that a test in another suite checks.
var testedElsewhere = map[string]string{
	"authentication/TestRunningClusterIsSecuredAndItsSecretReplaced":    "cluster.secret",
	"authentication/TestAuthenticatingClusterWithOpenPortsDoesNotStart": "security.inter.broker.protocol",
	"authentication/TestClientsWithoutAnAuthorizerAreStillNoNodes":      "inter.broker.listener.allow.anonymous",
	"authentication/TestFirstUserAndJAASFileOnALoneNode":                "sasl.scram.initial.user sasl.scram.initial.password sasl.enabled.mechanisms java.security.auth.login.config",
	"authentication/TestSessionsAreRenewedOrEnd":                        "connections.max.reauth.ms",
	"authentication/TestStrangersGetLittleRoomAndTime":                  "sasl.server.max.receive.size",
	"authentication/TestUnusableSettingsStopStartUp": `sasl.jaas.config sasl.server.callback.handler.class sasl.oauthbearer.jwt.validator.class
		ssl.keystore.location ssl.keystore.password ssl.key.password ssl.truststore.location ssl.truststore.password ssl.client.auth ssl.principal.mapping.rules`,
	"authentication/TestProtocolsSuitesAndInlineStores": `ssl.keystore.key ssl.keystore.certificate.chain ssl.truststore.certificates
		ssl.enabled.protocols ssl.cipher.suites`,
	"authentication/TestKeysAreFetchedAndRenewed": `sasl.oauthbearer.jwks.endpoint.url sasl.oauthbearer.jwks.endpoint.refresh.ms
		sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms sasl.oauthbearer.expected.issuer sasl.oauthbearer.expected.audience
		sasl.oauthbearer.allow.unverified.issuer sasl.oauthbearer.allow.unverified.audience sasl.oauthbearer.sub.claim.name sasl.oauthbearer.clock.skew.seconds`,
	"access/TestATopicIsOpenByDefaultOnlyWhileNoACLCoversIt":          "authorizer.class.name allow.everyone.if.no.acl.found",
	"access/TestMutationsOverTheQuotaAreRefusedOrDelayed":             "controller.quota.window.num controller.quota.window.size.seconds",
	"access/TestTheWindowSetsTheBurst":                                "quota.window.num quota.window.size.seconds",
	"differential/TestAuthorizesAsKafkaDoes":                          "super.users",
	"configs/TestDeletionCanBeDisabled":                               "delete.topic.enable",
	"differential/TestAnswersAsKafkaDoes":                             "share.isolation.level",
	"failover/TestGrowingAndDrainingUnderLoadEndEven":                 "balancer.interval.ms balancer.drained.brokers",
	"failover/TestDeadBrokersReplicasAreCopiedToTheOthers":            "balancer.dead.broker.timeout.ms",
	"failover/TestDrainIsThrottledAndLeavesAUsersPlacementUnlessTold": "balancer.enable balancer.bytes.per.second balancer.partitions",
	"durability/TestScrubMendsEachReplicaFromTheOthers":               "log.scrub.interval.ms",
	"limits/TestEveryAttackAtOnceUnderAMemoryCap":                     "memory.max.bytes",
	"failover/TestPreferredLeaderReturnsByItself":                     "leader.imbalance.check.interval.seconds",
	"failover/TestReplicaMovesBetweenDirectories":                     "replica.alter.log.dirs.io.max.bytes.per.second",
	"membership/TestEtcdWithTLSAndAUserLimitedToThePrefix":            "etcd.prefix etcd.username etcd.password etcd.ca.file etcd.cert.file etcd.key.file",
	"membership/TestIsolatedControllersFromBootstrapServers":          "controller.quorum.bootstrap.servers",
	"membership/TestOneNodeGrowsIntoThree":                            "controller.quorum.voters process.roles",
	"membership/TestRecoveryFromAFullQuota":                           "etcd.quota.bytes",
	"monitoring/TestPorts":                                            "metrics.address console.address",
	"monitoring/TestNamesAreBounded":                                  "metrics.max.names",
	"monitoring/TestOnlyTheTokenShowsNamesAndProfiles":                "metrics.token metrics.pprof.enable",
	"console/TestBadRequestsAreRefused":                               "console.allowed.hosts",
	"console/TestSecuredConsoleShowsStrangersNothing":                 "console.listener.name",
	"failover/TestKilledNode":                                         "etcd.endpoints",
	"txn/TestIdleTransactionalIDExpires":                              "transactional.id.expiration.ms transaction.remove.expired.transaction.cleanup.interval.ms",
	"wire/TestFetchAnswersAtOnceWithAPreferredReplica":                "replica.selector.class",
	"wire/TestOffsetsExpireOnlyWhenNobodyUsesThem":                    "offsets.retention.minutes offsets.retention.check.interval.ms",
	"wire/TestProducerExpiresUnlessItsTransactionIsOpen":              "producer.id.expiration.ms producer.id.expiration.check.interval.ms",
}

// unobservable lists, by reason, the settings whose effect no reply shows.
var unobservable = map[string]string{
	"It changes only how soon a failed login is answered.": "connection.failed.authentication.delay.ms",
	"Only a power cut shows whether a write was synced.": `log.sync flush.messages flush.ms
		log.flush.interval.messages log.flush.interval.ms log.flush.scheduler.interval.ms`,
	"It takes a disk that hangs, which only a simulated one does on request.": "log.dir.failure.timeout.ms",
	"It trades memory for speed.": `log.tail.cache.bytes log.cleaner.dedupe.buffer.size queued.max.request.bytes
		socket.receive.buffer.bytes socket.send.buffer.bytes`,
	"It changes only how soon damage is found.": "log.scrub.bytes.per.second",
	"It changes only how fast compaction goes.": "log.cleaner.io.max.bytes.per.second",
	"It shapes requests between nodes.": `num.replica.fetchers replica.fetch.backoff.ms replica.fetch.min.bytes
		replica.fetch.response.max.bytes replica.fetch.wait.max.ms replica.socket.timeout.ms request.timeout.ms`,
	"It changes only how long a failover takes.": "broker.heartbeat.interval.ms controller.quorum.election.timeout.ms controlled.shutdown.enable",
}

var (
	// honouredRow matches the reference page's rows of settings that take effect. A unit test keeps that page current.
	honouredRow = regexp.MustCompile("(?m)^\\| `([a-z0-9.]+)` \\|")
	stringValue = regexp.MustCompile("\"[^\"\n]*\"|`[^`]*`")
	settingName = regexp.MustCompile(`[a-z][a-z0-9.]*`)
)

// suiteSource returns a suite's tests, without this file, and the words in their strings.
func suiteSource(t *testing.T, suite string) (source string, names []string) {
	paths, err := filepath.Glob(h.Path(suite, "*_test.go"))
	require.NoError(t, err)
	for _, path := range paths {
		if path != h.Path("settings", "coverage_test.go") {
			source += h.ReadFile(t, path)
		}
	}
	return source, settingName.FindAllString(strings.Join(stringValue.FindAllString(source, -1), " "), -1)
}

func TestEveryHonouredSettingHasATestOrAReason(t *testing.T) {
	var honoured, listed []string
	for _, row := range honouredRow.FindAllStringSubmatch(h.ReadFile(t, h.Path("..", "docs", "settings.md")), -1) {
		honoured = append(honoured, row[1])
	}
	for path, settings := range testedElsewhere {
		suite, test, _ := strings.Cut(path, "/")
		source, names := suiteSource(t, suite)
		require.True(t, strings.Contains(source, "func "+test+"("), "%s does not exist", path)
		require.Empty(t, without(strings.Fields(settings), names), "settings that the %s suite does not name", suite)
		listed = append(listed, strings.Fields(settings)...)
	}
	for _, settings := range unobservable {
		listed = append(listed, strings.Fields(settings)...)
	}
	_, namedHere := suiteSource(t, "settings")
	require.Empty(t, without(listed, honoured), "listed settings that are not honoured")
	require.Empty(t, without(honoured, slices.Concat(listed, namedHere)), "settings that need a test, or a reason in unobservable")
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
