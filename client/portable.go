package client

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/weirmq/weir/security"
)

// portableProperties are those that mean the same on every machine, since they name no file.
var portableProperties = []string{
	"client.id", "security.protocol",
	"ssl.enabled.protocols", "ssl.cipher.suites", "ssl.endpoint.identification.algorithm",
	"ssl.keystore.key", "ssl.keystore.certificate.chain", "ssl.truststore.certificates",
	"sasl.mechanism", "sasl.mechanisms", "sasl.jaas.config", "sasl.username", "sasl.password",
	tokenEndpoint, "sasl.oauthbearer.scope",
	"sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.credentials.client.secret",
}

// Portable turns properties that NewTarget accepts into ones for another machine, by reading the files that they name.
func Portable(given map[string]string) (map[string]string, error) {
	portable, p := map[string]string{}, newProperties(given)
	maps.Copy(portable, given)
	maps.DeleteFunc(portable, func(name, _ string) bool {
		return !slices.Contains(portableProperties, name) || strings.HasPrefix(name, "ssl.keystore.") || strings.HasPrefix(name, "ssl.truststore.")
	})
	if strings.HasSuffix(strings.ToUpper(p.get("security.protocol")), "SSL") {
		get, err := p.stores()
		if err != nil {
			return nil, err
		}
		inline, err := security.InlineStores(get)
		if err != nil {
			return nil, err
		}
		maps.Copy(portable, inline)
	}
	return portable, checkPortable(portable)
}

// NewPortableTarget is NewTarget for properties from another machine. It reads no file.
func NewPortableTarget(servers string, given map[string]string) (*Target, error) {
	if strings.TrimSpace(servers) == "" {
		return nil, errors.New("no server is named")
	}
	if err := checkPortable(given); err != nil {
		return nil, err
	}
	return NewTarget(servers, given)
}

func checkPortable(given map[string]string) error {
	for name := range given {
		if !slices.Contains(portableProperties, name) { // The name is not repeated: it may be part of a secret.
			return errors.New("a broker reads no file for a client, and takes only these properties: " + strings.Join(portableProperties, ", "))
		}
	}
	if endpoint, err := url.Parse(strings.TrimSpace(given[tokenEndpoint])); err == nil && endpoint.Scheme == "file" {
		return errors.New(tokenEndpoint + " must name a provider: brokers could not renew a token that is in a file")
	}
	return nil
}
