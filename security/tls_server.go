package security

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
)

// ServerTLS is a listener's side of TLS. It reads its stores for every handshake, which costs far
// less than the handshake, so a renewed certificate is in use as soon as it is written.
type ServerTLS struct {
	base  *tls.Config
	rules PrincipalRules

	mu      sync.Mutex
	seen    serverStores // the last that were read, usable or not
	current *tls.Config
}

type serverStores struct {
	keys, trust store
	unreadable  string
}

var clientAuthTypes = map[string]tls.ClientAuthType{
	"none": tls.NoClientCert, "requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
}

// NewServerTLS reads a listener's ssl.* settings. clientAuth is none, requested or required.
func NewServerTLS(get Settings, clientAuth string) (*ServerTLS, error) {
	base, err := baseTLS(get)
	if err != nil {
		return nil, err
	}
	var known bool
	if base.ClientAuth, known = clientAuthTypes[clientAuth]; !known {
		return nil, fmt.Errorf("ssl.client.auth=%q must be none, requested or required", clientAuth)
	}
	base.SessionTicketsDisabled = true // A resumed session would outlive a change of the trust store.
	s := &ServerTLS{base: base}
	if s.rules, err = ParsePrincipalRules(get("ssl.principal.mapping.rules")); err != nil {
		return nil, fmt.Errorf("ssl.principal.mapping.rules: %w", err)
	}
	s.seen = s.fetch(get)
	if s.current, err = s.decode(s.seen); err != nil {
		return nil, err
	}
	return s, nil
}

// Config returns the configuration for the next handshake. If the stores have changed since the
// last one, changed is set, and err tells whether the earlier configuration had to stay.
func (s *ServerTLS) Config(get Settings) (config *tls.Config, changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stores := s.fetch(get)
	if stores == s.seen {
		return s.current, false, nil
	}
	s.seen = stores
	if config, err = s.decode(stores); err == nil {
		s.current = config
	}
	return s.current, true, err
}

// Check reports whether the stores that get names could be used.
func (s *ServerTLS) Check(get Settings) error {
	_, err := s.decode(s.fetch(get))
	return err
}

func (s *ServerTLS) fetch(get Settings) (stores serverStores) {
	var err error
	if stores.keys, err = fetchKeyStore(get); err == nil && s.base.ClientAuth != tls.NoClientCert {
		stores.trust, err = fetchTrustStore(get)
	}
	if err != nil {
		return serverStores{unreadable: err.Error()}
	}
	return stores
}

func (s *ServerTLS) decode(stores serverStores) (config *tls.Config, err error) {
	switch {
	case stores.unreadable != "":
		return nil, errors.New(stores.unreadable)
	case stores.keys.source == "":
		return nil, errors.New("TLS needs a key; set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain")
	case stores.trust.source == "" && s.base.ClientAuth != tls.NoClientCert:
		// The system's authorities would admit anyone who owns a domain.
		return nil, errors.New("ssl.client.auth needs the clients' authority; set ssl.truststore.location or ssl.truststore.certificates")
	}
	config = s.base.Clone()
	if config.Certificates, err = stores.keys.identities(); err != nil {
		return nil, err
	}
	if config.ClientCAs, err = stores.trust.authorities(); err != nil {
		return nil, err
	}
	return config, nil
}

// Principal returns who the client of a finished handshake is.
func (s *ServerTLS) Principal(state tls.ConnectionState) (Principal, error) {
	if len(state.VerifiedChains) == 0 {
		return Anonymous, nil
	}
	subject, err := DistinguishedName(state.PeerCertificates[0].RawSubject)
	if err != nil {
		return Principal{}, fmt.Errorf("the certificate's subject cannot be read: %w", err)
	}
	name := s.rules.Apply(subject)
	if name == "" {
		return Principal{}, fmt.Errorf("ssl.principal.mapping.rules gives no name to the subject %q", subject)
	}
	return User(name), nil
}
