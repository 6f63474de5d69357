package security

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ClientTLS makes a client's configuration from Kafka's ssl.* settings. Without a trust store it
// trusts the system's authorities. It always checks the server's name: see SkipHostCheck.
func ClientTLS(get Settings) (*tls.Config, error) {
	config, err := baseTLS(get)
	if err != nil {
		return nil, err
	}
	if config.Certificates, err = KeyStore(get); err != nil {
		return nil, err
	}
	if config.RootCAs, err = TrustStore(get); err != nil {
		return nil, err
	}
	return config, nil
}

// SkipHostCheck makes a client accept a trusted certificate whatever names it bears, which is what
// an empty ssl.endpoint.identification.algorithm means.
func SkipHostCheck(config *tls.Config) {
	roots, alsoVerify := config.RootCAs, config.VerifyConnection
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil || alsoVerify == nil {
			return err
		}
		return alsoVerify(state)
	}
}

// baseTLS reads the protocols and cipher suites. Lists written for Java name some that are obsolete
// or that Go lacks, so they are an error only if nothing is left.
func baseTLS(get Settings) (*tls.Config, error) {
	protocols, suites := splitList(get("ssl.enabled.protocols")), splitList(get("ssl.cipher.suites"))
	allows := func(list []string, name string) bool { return len(list) == 0 || slices.Contains(list, name) }
	// Full-size records cost the least, and nobody can use half a reply.
	config := &tls.Config{MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
	for _, suite := range tls.CipherSuites() {
		switch {
		case !allows(suites, suite.Name):
		case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
			if allows(protocols, "TLSv1.3") {
				config.MaxVersion = tls.VersionTLS13
			}
		case allows(protocols, "TLSv1.2"):
			config.MinVersion, config.CipherSuites = tls.VersionTLS12, append(config.CipherSuites, suite.ID)
		}
	}
	if config.MinVersion > config.MaxVersion {
		return nil, errors.New("ssl.enabled.protocols and ssl.cipher.suites leave no way to connect; allow TLSv1.3, or TLSv1.2 with an ECDHE suite")
	}
	if len(suites) > 0 {
		// Go chooses among the suites of TLS 1.3 by itself, so an unwanted one can only be turned away.
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if name := tls.CipherSuiteName(state.CipherSuite); !slices.Contains(suites, name) {
				return fmt.Errorf("the peers agreed on %s, which is not in ssl.cipher.suites; add it, or limit the client's suites too", name)
			}
			return nil
		}
	}
	return config, nil
}

func splitList(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}
