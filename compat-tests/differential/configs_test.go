package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	topicResource   = kmsg.ConfigResourceTypeTopic
	brokerResource  = kmsg.ConfigResourceTypeBroker
	loggerResource  = kmsg.ConfigResourceTypeBrokerLogger
	metricsResource = kmsg.ConfigResourceTypeClientMetrics
	groupResource   = kmsg.ConfigResourceTypeGroupConfig
)

type change = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(name, value string) change { return change{Name: name, Value: &value} }

func describeConfigs(kind kmsg.ConfigResourceType, name string, settings ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: settings}}}
}

func alterIncrementally(kind kmsg.ConfigResourceType, name string, changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kind, ResourceName: name, Configs: changes}}}
}

func describeConfigsCase(r *run, _ int16) {
	t := r.topic("t", 1, "retention.ms=1000000000", "cleanup.policy=compact", "segment.bytes=1073741824")
	fully := func(req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsRequest {
		req.IncludeSynonyms, req.IncludeDocumentation = true, true
		return req
	}
	ask(r, "topic", fully(describeConfigs(topicResource, t.name)))
	ask(r, "some settings", describeConfigs(topicResource, t.name, "cleanup.policy", "nonsense", "cleanup.policy"))
	ask(r, "unknown settings", describeConfigs(topicResource, t.name, "nonsense"))
	ask(r, "twice", with(describeConfigs(topicResource, t.name, "retention.ms"), func(q *kmsg.DescribeConfigsRequest) { q.Resources = append(q.Resources, q.Resources...) }))
	ask(r, "offsets topic", describeConfigs(topicResource, "__consumer_offsets", "cleanup.policy", "segment.bytes", "compression.type"))
	ask(r, "transactions topic", describeConfigs(topicResource, "__transaction_state", "cleanup.policy", "segment.bytes", "compression.type", "min.insync.replicas", "unclean.leader.election.enable"))
	// Consoles and the Java admin client read these.
	ask(r, "broker", fully(describeConfigs(brokerResource, "1", "delete.topic.enable", "auto.create.topics.enable", "inter.broker.protocol.version",
		"num.partitions", "default.replication.factor", "message.max.bytes", "log.retention.ms", "log.retention.hours", "log.cleanup.policy",
		"node.id", "broker.id", "broker.rack", "process.roles", "authorizer.class.name", "ssl.key.password", "transaction.max.timeout.ms")))
	ask(r, "cluster", describeConfigs(brokerResource, ""))
	ask(r, "group", describeConfigs(groupResource, r.name("g")))
	for _, resource := range []struct {
		kind kmsg.ConfigResourceType
		name string
	}{
		{topicResource, r.name("unknown")}, {topicResource, "a b"}, {topicResource, ""}, {brokerResource, "9"}, {brokerResource, "one"},
		{loggerResource, "9"}, {loggerResource, ""}, {groupResource, ""}, {metricsResource, ""}, {0, "x"}, {99, "x"},
	} {
		ask(r, fmt.Sprintf("refused %d", resource.kind), describeConfigs(resource.kind, resource.name))
	}
}

// alterCase holds what the two ways of changing settings share.
func alterCase(r *run, alter func(label string, validateOnly bool, kind kmsg.ConfigResourceType, name string, changes ...change)) {
	t := r.topic("t", 1, "retention.ms=1000000000", "cleanup.policy=compact")
	try := func(label string, changes ...change) {
		alter(label, false, topicResource, t.name, changes...)
		ask(r, "after "+label, describeConfigs(topicResource, t.name, "retention.ms", "cleanup.policy", "segment.ms"))
	}
	try("set", set("segment.ms", "600000"))
	try("unknown setting", set("nonsense", "1"))
	try("bad value", set("retention.ms", "5"), set("segment.ms", "soon"))
	try("null value", change{Name: "segment.ms"})
	try("a setting twice", set("segment.ms", "1"), set("segment.ms", "2"))
	try("no changes")
	alter("validate", true, topicResource, t.name, set("segment.ms", "700000"))
	ask(r, "after validation", describeConfigs(topicResource, t.name, "segment.ms"))
	alter("unknown topic", false, topicResource, r.name("unknown"), set("segment.ms", "1"))
	alter("empty topic name", false, topicResource, "", set("segment.ms", "1"))
	alter("unknown kind", false, 99, "x", set("segment.ms", "1"))
	alter("group", false, groupResource, r.name("g"), set("consumer.session.timeout.ms", "50000"))
	ask(r, "after group", describeConfigs(groupResource, r.name("g"), "consumer.session.timeout.ms"))

	// Only validated, since the other cases share the brokers.
	alter("group out of bounds", true, groupResource, r.name("g"), set("consumer.session.timeout.ms", "1"))
	alter("group unknown setting", true, groupResource, r.name("g"), set("nonsense", "1"))
	alter("group without a name", true, groupResource, "", set("consumer.session.timeout.ms", "50000"))
	alter("share group", true, groupResource, r.name("g"), set("share.auto.offset.reset", "earliest"))
	alter("client metrics", true, metricsResource, r.name("m"), set("interval.ms", "60000"))
	for _, name := range []string{"1", ""} {
		label := map[string]string{"1": "broker", "": "cluster"}[name]
		alter(label, true, brokerResource, name, set("log.retention.ms", "1000000000"))
		alter(label+" bad value", true, brokerResource, name, set("log.retention.ms", "soon"))
		alter(label+" static setting", true, brokerResource, name, set("log.dirs", "/tmp"))
		alter(label+" unknown setting", true, brokerResource, name, set("nonsense", "1"))
		alter(label+" threads", true, brokerResource, name, set("num.io.threads", "9"))
		alter(label+" cleaner", true, brokerResource, name, set("log.cleaner.backoff.ms", "1000"))
		alter(label+" throttle", true, brokerResource, name, set("leader.replication.throttled.rate", "1000000"))
		alter(label+" unclean elections", true, brokerResource, name, set("unclean.leader.election.enable", "true"))
		alter(label+" min.insync.replicas", true, brokerResource, name, set("min.insync.replicas", "1"))
	}
	alter("another broker", true, brokerResource, "9", set("log.retention.ms", "1"))
	alter("broker by name", true, brokerResource, "one", set("log.retention.ms", "1"))
	alter("log level", true, loggerResource, "1", set("root", "INFO"))
	alter("bad log level", true, loggerResource, "1", set("root", "LOUD"))
	alter("unknown logger", true, loggerResource, "1", set("nonsense", "INFO"))
}

func alterConfigsCase(r *run, _ int16) {
	alterCase(r, func(label string, validateOnly bool, kind kmsg.ConfigResourceType, name string, changes ...change) {
		resource := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
		for _, c := range changes {
			resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
		}
		ask(r, label, &kmsg.AlterConfigsRequest{ValidateOnly: validateOnly, Resources: []kmsg.AlterConfigsRequestResource{resource}})
	})
}

func incrementalAlterConfigsCase(r *run, _ int16) {
	type request = kmsg.IncrementalAlterConfigsRequest
	alterCase(r, func(label string, validateOnly bool, kind kmsg.ConfigResourceType, name string, changes ...change) {
		ask(r, label, with(alterIncrementally(kind, name, changes...), func(q *request) { q.ValidateOnly = validateOnly }))
	})
	name := r.name("t")
	ask(r, "a resource twice", with(alterIncrementally(topicResource, name), func(q *request) { q.Resources = append(q.Resources, q.Resources...) }))
	const remove, add, subtract = kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract
	for _, step := range []struct {
		op      kmsg.IncrementalAlterConfigOp
		setting string
	}{
		{add, "cleanup.policy=delete"}, {add, "cleanup.policy=delete"}, {add, "cleanup.policy=shred"}, {subtract, "cleanup.policy=compact,shred"},
		{subtract, "cleanup.policy=delete"}, {remove, "cleanup.policy"}, {remove, "cleanup.policy"}, {add, "cleanup.policy=compact"}, {add, "cleanup.policy"},
		{add, "leader.replication.throttled.replicas=0:1"}, {add, "leader.replication.throttled.replicas=*"},
		{add, "retention.ms=1"}, {subtract, "retention.ms=1"}, {remove, "nonsense"}, {add, "nonsense=1"}, {9, "retention.ms=1"},
	} {
		setting, value := h.SplitSetting(step.setting)
		label := fmt.Sprint(step.op, " ", step.setting)
		ask(r, label, alterIncrementally(topicResource, name, change{Name: setting, Op: step.op, Value: value}))
		ask(r, "after "+label, describeConfigs(topicResource, name, setting))
	}
	ask(r, "remove the cluster's min.insync.replicas", with(alterIncrementally(brokerResource, "", change{Name: "min.insync.replicas", Op: remove}), func(q *request) { q.ValidateOnly = true }))
}

func listConfigResourcesCase(r *run, _ int16) {
	r.topic("t", 1)
	ask(r, "configure a group", alterIncrementally(groupResource, r.name("g"), set("consumer.session.timeout.ms", "50000")))
	list := func(r *run, label string, kinds ...int8) {
		ask(r, label, &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
	list(r.own(), "all")
	list(r.own(), "topics", 2, 2)
	list(r.own(), "groups and client metrics", 32, 16)
	list(r, "brokers and loggers", 4, 8)
	list(r, "unknown kind", 99)
}
