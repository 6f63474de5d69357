package config

import (
	"fmt"
	"slices"
	"strings"
)

func securitySettings() []*setting {
	return slices.Concat(
		[]*setting{
			row("cluster.secret", password, null, "What nodes prove to each other, and encrypt their traffic with. A node dials with the first item and accepts every item; none stands for no proof.").
				where(fmt.Sprintf("a list of secrets, each %s or at least %d characters long", noSecret, minSecretLength), func(value string) bool {
					return !slices.ContainsFunc(splitList(value), func(item string) bool { return item != noSecret && len(item) < minSecretLength })
				}),
			row("security.inter.broker.protocol", text, "PLAINTEXT", "Another way to give inter.broker.listener.name, for a listener that is named after its protocol.").
				oneOfAnyCase("plaintext", "ssl", "sasl_plaintext", "sasl_ssl"),
			row("inter.broker.listener.allow.anonymous", boolean, "false", "Lets clients use an inter-broker listener that authenticates nobody, in a cluster whose other listeners do."),
			row("connection.failed.authentication.delay.ms", integer, "100", "How long a client waits to hear that it failed to authenticate.").atLeast(0),
		},
		tlsSettings(), saslSettings(), idleSecuritySettings(),
	)
}

func tlsSettings() []*setting {
	return []*setting{
		row("ssl.keystore.location", text, null, "The PEM, PKCS12 or JKS file of a TLS listener's key and certificates. A change to the file takes effect at once."),
		row("ssl.keystore.password", password, null, "The password of that file."),
		row("ssl.key.password", password, null, "The password of a PEM or JKS key. For JKS it defaults to ssl.keystore.password."),
		row("ssl.keystore.key", password, null, "The key as PEM text, in place of ssl.keystore.location."),
		row("ssl.keystore.certificate.chain", password, null, "The certificates of ssl.keystore.key, as PEM text."),
		row("ssl.truststore.location", text, null, "The PEM, PKCS12 or JKS file of the authorities that sign clients' certificates. A change to the file takes effect at once."),
		row("ssl.truststore.password", password, null, "The password of that file."),
		row("ssl.truststore.certificates", password, null, "The authorities as PEM text, in place of ssl.truststore.location."),
		row("ssl.client.auth", text, "none", "Whether clients' certificates are required, requested or not asked for (none). A SASL_SSL listener reads it only with its own prefix."),
		row("ssl.principal.mapping.rules", text, "DEFAULT", "Turns the subject of a client's certificate into a user name."),
		row("ssl.enabled.protocols", list, "TLSv1.2,TLSv1.3", "The versions of TLS that are accepted. Older ones never are."),
		row("ssl.cipher.suites", list, "", "The cipher suites that are accepted, by their standard names. Empty means Go's secure ones."),
	}
}

func saslSettings() []*setting {
	return []*setting{
		row("sasl.enabled.mechanisms", list, "SCRAM-SHA-256,SCRAM-SHA-512", "What a SASL listener offers, out of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER."),
		row("sasl.jaas.config", password, null, "JAAS entries, which give PLAIN its users and OAUTHBEARER its trust store for the keys' URL."),
		row("java.security.auth.login.config", text, null, "A JAAS file, read where sasl.jaas.config is not set. It is also taken from KAFKA_OPTS.").hidden(),
		row("sasl.scram.initial.user", text, null, "A user that a starting broker creates if the cluster has no SCRAM user."),
		row("sasl.scram.initial.password", password, null, "The password of sasl.scram.initial.user."),
		row("sasl.server.max.receive.size", integer, "65536", "Largest request accepted before a SASL client has authenticated.").atLeast(1),
		row("sasl.server.callback.handler.class", java, null, "On a SASL listener it may name only Kafka's own handlers. They change nothing, except that the one for unsigned tokens admits those on a loopback listener."),
		row("connections.max.reauth.ms", long, "0", "How long a SASL session lasts before the client must authenticate again. 0 means until its token expires, or for ever."),
		row("sasl.oauthbearer.jwks.endpoint.url", text, null, "The https:, http: or file: URL of the keys that sign tokens."),
		row("sasl.oauthbearer.jwks.endpoint.refresh.ms", long, "3600000", "Age at which those keys are fetched again."),
		row("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", long, "10000", "Least time between two fetches, when a token names an unknown key or the last fetch failed."),
		row("sasl.oauthbearer.jwt.validator.class", java, null, "On a SASL listener it may name only Kafka's own validators, which change nothing."),
		row("sasl.oauthbearer.expected.issuer", text, null, "The issuer that a token must name."),
		row("sasl.oauthbearer.expected.audience", list, "", "The audiences of which a token must name one."),
		row("sasl.oauthbearer.allow.unverified.issuer", boolean, "false", "Lets sasl.oauthbearer.expected.issuer be unset."),
		row("sasl.oauthbearer.allow.unverified.audience", boolean, "false", "Lets sasl.oauthbearer.expected.audience be unset."),
		row("sasl.oauthbearer.sub.claim.name", text, "sub", "The claim that holds the user's name."),
		row("sasl.oauthbearer.clock.skew.seconds", integer, "30", "How far the clock of a token's issuer may be off."),
	}
}

func idleSecuritySettings() []*setting {
	return slices.Concat(
		classed(inert, "A store's format is recognised from its content.",
			bare("ssl.keystore.type", text, "JKS").live(),
			bare("ssl.truststore.type", text, "JKS").live(),
		),
		classed(inert, "weir uses Go's TLS, not Java's providers.",
			bare("security.providers", text, null),
			bare("ssl.engine.factory.class", java, null).live(),
			bare("ssl.keymanager.algorithm", text, "SunX509").live(),
			bare("ssl.protocol", text, "TLSv1.3").live(),
			bare("ssl.provider", text, null).live(),
			bare("ssl.secure.random.implementation", text, null).live(),
			bare("ssl.trustmanager.algorithm", text, "PKIX").live(),
		),
		classed(inert, "Nodes prove cluster.secret to each other, and never log in as clients.",
			bare("sasl.client.callback.handler.class", java, null),
			bare("sasl.login.callback.handler.class", java, null),
			bare("sasl.login.class", java, null),
			bare("sasl.login.connect.timeout.ms", integer, null),
			bare("sasl.login.read.timeout.ms", integer, null),
			bare("sasl.login.refresh.buffer.seconds", short, "300").live(),
			bare("sasl.login.refresh.min.period.seconds", short, "60").live(),
			bare("sasl.login.refresh.window.factor", double, "0.8").live(),
			bare("sasl.login.refresh.window.jitter", double, "0.05").live(),
			bare("sasl.login.retry.backoff.max.ms", long, "10000"),
			bare("sasl.login.retry.backoff.ms", long, "100"),
			bare("sasl.mechanism.controller.protocol", text, "GSSAPI"),
			bare("sasl.mechanism.inter.broker.protocol", text, "GSSAPI").live(),
			bare("sasl.oauthbearer.assertion.algorithm", text, "RS256"),
			bare("sasl.oauthbearer.assertion.claim.aud", text, null),
			bare("sasl.oauthbearer.assertion.claim.exp.seconds", integer, "300"),
			bare("sasl.oauthbearer.assertion.claim.iss", text, null),
			bare("sasl.oauthbearer.assertion.claim.jti.include", boolean, "false"),
			bare("sasl.oauthbearer.assertion.claim.nbf.seconds", integer, "60"),
			bare("sasl.oauthbearer.assertion.claim.sub", text, null),
			bare("sasl.oauthbearer.assertion.file", text, null),
			bare("sasl.oauthbearer.assertion.private.key.file", text, null),
			bare("sasl.oauthbearer.assertion.private.key.passphrase", password, null),
			bare("sasl.oauthbearer.assertion.template.file", text, null),
			bare("sasl.oauthbearer.client.credentials.client.id", text, null),
			bare("sasl.oauthbearer.client.credentials.client.secret", password, null),
			bare("sasl.oauthbearer.jwt.retriever.class", java, null),
			bare("sasl.oauthbearer.scope", text, null),
			bare("sasl.oauthbearer.token.endpoint.url", text, null),
			bare("ssl.allow.dn.changes", boolean, "false"),
			bare("ssl.allow.san.changes", boolean, "false"),
			bare("ssl.endpoint.identification.algorithm", text, "https").live(),
		),
		classed(inert, "weir has no Kerberos or delegation tokens.",
			bare("delegation.token.expiry.check.interval.ms", long, "3600000"),
			bare("delegation.token.expiry.time.ms", long, "86400000"),
			bare("delegation.token.max.lifetime.ms", long, "604800000"),
			bare("delegation.token.secret.key", password, null),
			bare("sasl.kerberos.kinit.cmd", text, "/usr/bin/kinit").live(),
			bare("sasl.kerberos.min.time.before.relogin", long, "60000").live(),
			bare("sasl.kerberos.principal.to.local.rules", list, "DEFAULT").live(),
			bare("sasl.kerberos.service.name", text, null).live(),
			bare("sasl.kerberos.ticket.renew.jitter", double, "0.05").live(),
			bare("sasl.kerberos.ticket.renew.window.factor", double, "0.8").live(),
		),
		classed(inert, "Every listener opens once the node has its cluster's metadata.", bare("early.start.listeners", list, null)),
		classed(inert, "ACLs go by a token's user, not its scope.", bare("sasl.oauthbearer.scope.claim.name", text, "scope")),
		classed(inert, "The next login repeats a failed fetch of the keys.", bare("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", long, "100")),
	)
}

// isStoreSetting reports whether a setting says where a listener's key or trust store is.
func isStoreSetting(name string) bool {
	return strings.HasPrefix(name, "ssl.keystore.") || strings.HasPrefix(name, "ssl.truststore.") || name == "ssl.key.password"
}
