package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirmq/weir/security"
)

// properties remembers which of the client's properties were read, so that none is dropped unseen.
type properties struct {
	values map[string]string
	read   map[string]bool
}

var propertyName = regexp.MustCompile(`^(acks|retries|[a-z][a-z0-9]*(\.[a-z0-9]+)+)$`)

func newProperties(given map[string]string) properties {
	return properties{values: given, read: map[string]bool{}}
}

func (p properties) get(name string) string {
	p.read[name] = true
	return strings.TrimSpace(p.values[name])
}

func (p properties) options() (options []kgo.Opt, err error) {
	if id := p.get("client.id"); id != "" {
		options = append(options, kgo.ClientID(id))
	}
	if rack := p.get("client.rack"); rack != "" {
		options = append(options, kgo.Rack(rack))
	}
	protocol := strings.ToUpper(cmp.Or(p.get("security.protocol"), "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return nil, errors.New("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := p.tls()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if strings.HasPrefix(protocol, "SASL") {
		mechanism, err := p.sasl()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}

// stores takes Java's stores, or librdkafka's PEM files.
func (p properties) stores() (security.Settings, error) {
	// A store's content tells its type, and ssl.enabled.protocols chooses the versions.
	p.read["ssl.keystore.type"], p.read["ssl.truststore.type"], p.read["ssl.protocol"] = true, true, true
	translated := map[string]string{"ssl.truststore.location": p.get("ssl.ca.location")}
	for _, path := range slices.Compact([]string{p.get("ssl.key.location"), p.get("ssl.certificate.location")}) {
		if path != "" {
			pem, err := os.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("ssl.key.location or ssl.certificate.location: %w", err)
			}
			translated["ssl.keystore.key"] += string(pem) + "\n"
		}
	}
	return func(name string) string { return cmp.Or(p.get(name), translated[name]) }, nil
}

func (p properties) tls() (*tls.Config, error) {
	get, err := p.stores()
	if err != nil {
		return nil, err
	}
	config, err := security.ClientTLS(get)
	if err != nil {
		return nil, err
	}
	const hostCheck = "ssl.endpoint.identification.algorithm"
	algorithm := strings.ToLower(p.get(hostCheck))
	if _, given := p.values[hostCheck]; given && (algorithm == "" || algorithm == "none") {
		security.SkipHostCheck(config)
	}
	return config, nil
}

// sasl takes Java's JAAS line, or librdkafka's names for the same.
func (p properties) sasl() (sasl.Mechanism, error) {
	mechanism := cmp.Or(p.get("sasl.mechanism"), p.get("sasl.mechanisms"))
	var options map[string]string
	if jaas := p.get("sasl.jaas.config"); jaas != "" {
		modules, err := security.ParseJAAS(jaas)
		if err != nil {
			return nil, fmt.Errorf("sasl.jaas.config: %w", err)
		}
		if len(modules) != 1 {
			return nil, errors.New("sasl.jaas.config must name one login module")
		}
		options = modules[0].Options
	}
	if strings.EqualFold(mechanism, "OAUTHBEARER") {
		return p.oauthBearer(options)
	}
	return SASL(mechanism, cmp.Or(p.get("sasl.username"), options["username"]), cmp.Or(p.get("sasl.password"), options["password"]))
}

// SASL returns the named mechanism with a user's credentials.
func SASL(mechanism, user, password string) (m sasl.Mechanism, err error) {
	switch strings.ToUpper(mechanism) {
	case "PLAIN":
		m = plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		m = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		m = scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	default:
		return nil, errors.New("sasl.mechanism must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or, with a token, OAUTHBEARER")
	}
	if user == "" || password == "" {
		return nil, errors.New("SASL needs a username and a password: give them in sasl.jaas.config, or as sasl.username and sasl.password")
	}
	return m, nil
}

// unused lists the properties that nothing read. It refuses a set whose connection would be less
// protected than its author meant.
func (p properties) unused() (names []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if p.read[name] {
			continue
		}
		secures := strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.") || strings.HasPrefix(name, "security.")
		if secures && p.get("security.protocol") == "" {
			return nil, fmt.Errorf("%s is set but security.protocol is not; set it to SSL, SASL_PLAINTEXT or SASL_SSL", name)
		}
		// A line that was meant to continue the one above becomes a name, and may be a secret.
		if !propertyName.MatchString(name) {
			name = "a line that is not a property"
		}
		names = append(names, name)
	}
	return names, nil
}
