package config

import (
	"strings"
	"testing"
)

const (
	secret     = "cluster.secret=0123456789abcdef0123456789abcdef "
	local      = "node.id=1 controller.quorum.voters=1@localhost:9093,2@127.0.0.1:9094 "
	withSASL   = "listeners=PLAINTEXT://:1,SASL_SSL://:2,CONTROLLER://:9093 "
	localPorts = "listeners=PLAINTEXT://127.0.0.1:1,SASL_SSL://:2,CONTROLLER://[::1]:9093 "
	authorizer = "authorizer.class.name=StandardAuthorizer "
	external   = "node.id=1 listeners=SASL_SSL://:2,CONTROLLER://:9093 etcd.endpoints=https://e:2379 "
)

func TestSideDoorsStopStartUp(t *testing.T) {
	for words, want := range map[string]string{
		voter + withSASL:   "reaches a controller listener",
		voter + localPorts: "reaches a controller listener",
		voter + authorizer: "cluster.secret=<the secret>",
		voter + "listeners=SSL://:1,PLAINTEXT://:2,CONTROLLER://:9093 ssl.client.auth=required": "cluster.secret=",
		local + "listeners=PLAINTEXT://:1,SASL_SSL://:2,CONTROLLER://localhost:9093":            "reaches listener PLAINTEXT",
		local + "listeners=SSL://localhost:2,CONTROLLER://localhost:9093":                       "which uses SSL",
		local + localPorts + authorizer:                                                         "to replicate",
		voter + withSASL + strings.TrimSpace(secret) + ",none":                                  "remove none",
		external + secret:           "etcd.username",
		"cluster.secret=short":      "at least 32",
		"sasl.scram.initial.user=a": "set both or neither",
		"ssl.client.auht=required":  "nearest is ssl.client.auth",
	} {
		_, err := FromMap(settings(words))
		failsWith(t, words, err, want)
	}
}

func TestWhoMayActAsANode(t *testing.T) {
	// Each is given for the listeners PLAINTEXT and SASL_SSL.
	for words, want := range map[string]string{
		"":                                       "open open",
		voter:                                    "open open",
		voter + secret:                           "clients clients",
		"listeners=PLAINTEXT://:1,SASL_SSL://:2": "clients clients",
		local + localPorts:                       "open clients",
		voter + withSASL + secret:                "nodes clients",
		voter + withSASL + secret + "inter.broker.listener.allow.anonymous=true": "clients clients",
		voter + withSASL + secret + "security.inter.broker.protocol=SASL_SSL":    "clients clients",
		local + localPorts + authorizer + "super.users=User:ANONYMOUS":           "clients clients",
		external + secret + "etcd.username=u":                                    "clients clients",
	} {
		var got []string
		for _, listener := range []string{"PLAINTEXT", "SASL_SSL"} {
			s := broker(t, words).Security(listener)
			got = append(got, map[[2]bool]string{{}: "clients", {true, false}: "open", {false, true}: "nodes"}[[2]bool{s.OpenToNodes, s.NodesOnly}])
		}
		equal(t, words, strings.Join(got, " "), want)
	}
}

func TestTheNarrowestSettingWins(t *testing.T) {
	const name = "connections.max.reauth.ms"
	b := broker(t, "listeners=SASL_SSL://:1,SSL://:2 ssl.client.auth=Required "+name+"=1 listener.name.sasl_ssl."+name+"=2 listener.name.sasl_ssl.plain."+name+"=3")
	equal(t, name, []string{b.ListenerSettings("SSL", "")(name), b.ListenerSettings("SASL_SSL", "OAUTHBEARER")(name), b.ListenerSettings("SASL_SSL", "PLAIN")(name)},
		[]string{"1", "2", "3"})
	equal(t, "client authentication", []string{b.Security("SSL").ClientAuth, b.Security("SASL_SSL").ClientAuth}, []string{"required", "none"})
}

func TestOnlyAListenersStoresChangeWhileItRuns(t *testing.T) {
	const password = "listener.name.ssl.ssl.keystore.password"
	b := broker(t, "listeners=SSL://:2 ssl.client.auth=required").WithDynamic(
		map[string]string{"ssl.client.auth": "none"}, map[string]string{password: "new", "listener.name.ssl.ssl.client.auth": "none"})
	equal(t, "client authentication", b.Security("SSL").ClientAuth, "required")
	equal(t, "password", b.ListenerSettings("SSL", "")("ssl.keystore.password"), "new")
	entry := b.Describe([]string{password})[0]
	if !entry.Sensitive || entry.ReadOnly || entry.Value != nil || entry.Synonyms[0].Value != nil {
		t.Errorf("the password is described as %+v", entry)
	}
}
