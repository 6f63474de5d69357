package config

import "slices"

// refusedSettings protect data or access through a feature that weir lacks, so ignoring them would be unsafe.
func refusedSettings() []*setting {
	return slices.Concat(
		classed(refused, "weir cannot load Java plug-ins.",
			bare("alter.config.policy.class.name", java, null),
			bare("client.quota.callback.class", java, null),
			bare("config.providers", list, "").live(),
			bare("create.topic.policy.class.name", java, null),
			bare("principal.builder.class", java, "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder").live(),
		),
		classed(refused, noTieredStorage,
			bare("remote.log.storage.system.enable", boolean, "false"),
		),
		classed(refused, "weir has no two-phase commit.",
			bare("transaction.two.phase.commit.enable", boolean, "false"),
		),
		classed(refused, "weir cannot close a log directory to new partitions.",
			bare("cordoned.log.dirs", list, "").live(),
		),
	)
}
