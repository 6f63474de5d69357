package config

func nodeSettings() []*setting {
	return []*setting{
		row("node.id", integer, null, "This node's ID, unique in the cluster. A lone node defaults to 1.").atLeast(0).from("broker.id", 1),
		row("broker.id", integer, null, "An older name for node.id.").atLeast(-1),
		row("cluster.id", text, null, "The ID that a new cluster takes and an existing one must have. Unless set, the first start chooses one."),
		row("process.roles", list, null, "Whether the node holds partitions, metadata or both. Unless set, every node is a broker, and a voter is also a controller.").
			oneOf("broker", "controller"),
		row("broker.rack", text, null, "The node's rack or zone. A partition's replicas are spread over racks."),
		row("controller.quorum.voters", list, "", "The members of the embedded etcd, as id@host:port of their controller listeners."),
		row("controller.quorum.bootstrap.servers", list, "", "The same members as host:port, read when controller.quorum.voters is empty."),
		row("controller.quorum.election.timeout.ms", integer, "750", "How long members of the embedded etcd wait for a silent leader before electing another.").between(150, 50000),
		row("cluster.expected.size", integer, null, "How many brokers the cluster is meant to have. It caps the default replication factors. Unless set, it is the number of voters, or 3 with an external etcd.").atLeast(1),
		row("etcd.quota.bytes", long, "2147483648", "Size at which the embedded etcd stops accepting changes.").atLeast(64 << 10),
		row("etcd.endpoints", list, "", "Addresses of an external etcd, used instead of the embedded one."),
		row("etcd.prefix", text, "/weir/", "Prefix of this cluster's keys in an external etcd."),
		row("etcd.username", text, null, "User name for an external etcd."),
		row("etcd.password", password, null, "Password for etcd.username."),
		row("etcd.ca.file", text, null, "PEM file of the authorities that sign an external etcd's certificates."),
		row("etcd.cert.file", text, null, "PEM file of the client certificate for an external etcd."),
		row("etcd.key.file", text, null, "PEM file of the key for etcd.cert.file."),
		row("broker.heartbeat.interval.ms", integer, "100", "Time between a broker's heartbeats to the controller.").atLeast(1),
		row("broker.session.timeout.ms", integer, "2000", "Silence after which the controller fences a broker and moves its leaderships. A disk may be slow for as long. Unless set, it is at least four heartbeats.").atLeast(1),
		row("initial.broker.registration.timeout.ms", integer, "60000", "How long a starting broker that has reached etcd waits for a controller before it exits. It waits for etcd itself without limit.").atLeast(1),
		row("controlled.shutdown.enable", boolean, "true", "Moves a node's leaderships to other replicas before it stops."),
		row("auto.leader.rebalance.enable", boolean, "true", "Returns each partition to its preferred leader once that replica is in sync."),
		row("leader.imbalance.check.interval.seconds", long, "300", "Time between returns to preferred leaders.").atLeast(1),
		row("auto.create.topics.enable", boolean, "true", "Creates a topic when a client asks for its metadata and allows creation."),
		row("delete.topic.enable", boolean, "true", "Allows clients to delete topics."),
		row("num.partitions", integer, "1", "Partitions of a topic that is created without a count.").atLeast(1),
		row("default.replication.factor", integer, "3", "Replicas of a topic that is created without a factor. Unless set, it is at most cluster.expected.size.").between(1, 32767),
		row("memory.max.bytes", long, null, "The memory that the node sizes its caches, queues and limits for. Unless set, it is the container's limit, or else the machine's memory.").
			between(minMemoryBytes, maxMemoryBytes),
		row("logger.level", text, "info", "The least severe messages that are logged.").oneOfAnyCase("debug", "info", "warn", "error"),
	}
}

func networkSettings() []*setting {
	return []*setting{
		row("listeners", list, "PLAINTEXT://127.0.0.1:9092", "Addresses to listen on, as NAME://host:port. An empty host is every interface, which is the default once the node is in a cluster or has advertised.listeners."),
		row("advertised.listeners", list, null, "The address that clients are given for each listener. Unless set, it is the listener's own, with the machine's name for an empty host."),
		row("controller.listener.names", list, "CONTROLLER", "Listeners that carry metadata between nodes and serve no clients. The first is used."),
		row("inter.broker.listener.name", text, null, "The listener that brokers replicate over. Unless set, it is PLAINTEXT, or else the first."),
		row("listener.security.protocol.map", text, "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT", "Each listener's protocol, as NAME:PROTOCOL. The protocols are PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL."),
		row("socket.request.max.bytes", integer, "104857600", "Largest request accepted. A larger one closes its connection. Unless set, it is at most a quarter of memory.max.bytes, or twice message.max.bytes if that is more.").atLeast(1),
		row("socket.send.buffer.bytes", integer, "-1", "Kernel send buffer of a client connection. -1 lets the kernel size it.").atLeast(-1),
		row("socket.receive.buffer.bytes", integer, "-1", "Kernel receive buffer of a client connection. -1 lets the kernel size it.").atLeast(-1),
		row("queued.max.request.bytes", long, "-1", "Memory for requests that are being read or served. Reading pauses at the limit. It is never below socket.request.max.bytes, and 0 or less means a quarter of memory.max.bytes."),
		row("max.connections", integer, maxInt, "Most connections at once. It spares the inter-broker listener if there are others.").atLeast(0).live(),
		row("max.connections.per.ip", integer, maxInt, "Most connections from one address. 0 admits only those in max.connections.per.ip.overrides.").atLeast(0).live(),
		row("max.connections.per.ip.overrides", text, "", "Replaces max.connections.per.ip for some addresses. A host name is resolved when the setting takes effect.").
			where("a list of host:count", func(value string) bool { _, ok := parseHostLimits(value); return ok }).live(),
		row("max.connection.creation.rate", integer, maxInt, "Most connections accepted in a second, and at least one. The rest wait. It spares the inter-broker listener if there are others.").atLeast(0).live(),
		row("connections.max.idle.ms", long, "600000", "Idle time after which a connection is closed. A negative value keeps it open."),
		row("request.timeout.ms", integer, "30000", "How long a node waits for another node to answer.").atLeast(1),
		row("fetch.max.bytes", integer, "57671680", "Most record bytes in one fetch response. A larger first batch is still returned.").atLeast(1024),
		row("max.incremental.fetch.session.cache.slots", integer, "1000", "Most fetch sessions kept.").atLeast(0),
		row("max.request.partition.size.limit", integer, "2000", "Most partitions in one DescribeTopicPartitions response.").atLeast(1),
	}
}
