package security

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// Settings returns the value of one of Kafka's settings, or "" if it has none.
type Settings = func(name string) string

// store is a key store or trust store as the settings describe it. Two that are equal decode alike.
type store struct {
	source                string // for messages
	content               string
	password, keyPassword string
}

// KeyStore returns the keys and chains that ssl.keystore.* name, or nil if they name none.
func KeyStore(get Settings) ([]tls.Certificate, error) {
	s, err := fetchKeyStore(get)
	if err != nil {
		return nil, err
	}
	return s.identities()
}

// TrustStore returns the authorities that ssl.truststore.* name, or nil if they name none.
func TrustStore(get Settings) (*x509.CertPool, error) {
	s, err := fetchTrustStore(get)
	if err != nil {
		return nil, err
	}
	return s.authorities()
}

func fetchKeyStore(get Settings) (store, error) {
	s, err := fetchStore(get, "ssl.keystore", "ssl.keystore.key", "ssl.keystore.certificate.chain")
	s.keyPassword = get("ssl.key.password")
	return s, err
}

func fetchTrustStore(get Settings) (store, error) {
	return fetchStore(get, "ssl.truststore", "ssl.truststore.certificates")
}

func fetchStore(get Settings, prefix string, inline ...string) (store, error) {
	s := store{password: get(prefix + ".password")}
	for _, name := range inline {
		if pem := get(name); pem != "" {
			s.source, s.content = strings.Join(inline, " and "), s.content+pem+"\n"
		}
	}
	path := get(prefix + ".location")
	if path == "" {
		return s, nil
	}
	if s.source != "" {
		return store{}, fmt.Errorf("%s.location is set as well as %s; keep one", prefix, s.source)
	}
	content, err := readStoreFile(path)
	if err != nil {
		return store{}, fmt.Errorf("%s.location: %w", prefix, err)
	}
	s.source, s.content = prefix+".location="+path, string(content)
	return s, nil
}

// readStoreFile refuses devices and pipes, which a dynamic setting could name and which never end.
func readStoreFile(path string) ([]byte, error) {
	const maxBytes = 16 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxBytes) {
		return nil, fmt.Errorf("%s is not a regular file of at most %d bytes", path, maxBytes)
	}
	return os.ReadFile(path)
}

type storeFormat int

const (
	unknownFormat storeFormat = iota
	pemFormat
	jksFormat
	pkcs12Format
)

var errUnknownFormat = errors.New("it is not in PEM, PKCS12 or JKS format")

// format goes by the content, as Java does: many a file that is declared JKS holds PKCS12.
func (s store) format() storeFormat {
	switch {
	case strings.HasPrefix(s.content, jksMagic):
		return jksFormat
	case strings.Contains(s.content, "-----BEGIN "):
		return pemFormat
	case strings.HasPrefix(s.content, "\x30"):
		return pkcs12Format
	}
	return unknownFormat
}

func (s store) identities() ([]tls.Certificate, error) {
	if s.source == "" {
		return nil, nil
	}
	identities, err := s.decodeIdentities()
	if err == nil && len(identities) == 0 {
		err = errors.New("it holds no private key")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.source, err)
	}
	return identities, nil
}

func (s store) decodeIdentities() (identities []tls.Certificate, err error) {
	add := func(key crypto.PrivateKey, certificates []*x509.Certificate, err error) error {
		if err != nil || key == nil {
			return err
		}
		chain, _ := chainOf(key, certificates)
		if len(chain) == 0 {
			return errors.New("it holds no certificate that matches its key")
		}
		identity := tls.Certificate{PrivateKey: key, Leaf: chain[0]}
		for _, certificate := range chain {
			identity.Certificate = append(identity.Certificate, certificate.Raw)
		}
		identities = append(identities, identity)
		return nil
	}
	switch s.format() {
	case pemFormat:
		err = add(readPEM(s.content, true, s.keyPassword))
	case pkcs12Format:
		err = add(s.readPKCS12())
	case jksFormat:
		var entries []jksEntry
		entries, err = readJKS([]byte(s.content), s.password)
		for _, entry := range entries {
			if entry.protectedKey != nil && err == nil {
				key, failure := entry.key(cmp.Or(s.keyPassword, s.password))
				err = add(key, entry.chain, failure)
			}
		}
	case unknownFormat:
		err = errUnknownFormat
	}
	return identities, err
}

func (s store) readPKCS12() (crypto.PrivateKey, []*x509.Certificate, error) {
	key, first, others, err := pkcs12.DecodeChain([]byte(s.content), s.password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		err = errStorePassword
	}
	return key, append([]*x509.Certificate{first}, others...), err
}

// chainOf orders the certificates of key from its own to the last issuer at hand. Stores keep no
// order, and hold unrelated certificates too, which are returned as the rest.
func chainOf(key crypto.PrivateKey, certificates []*x509.Certificate) (chain, rest []*x509.Certificate) {
	rest = slices.Clone(certificates)
	wanted := func(c *x509.Certificate) bool {
		if len(chain) > 0 {
			last := chain[len(chain)-1]
			return !bytes.Equal(last.RawIssuer, last.RawSubject) && bytes.Equal(last.RawIssuer, c.RawSubject)
		}
		signer, signs := key.(crypto.Signer)
		public, compares := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return signs && compares && public.Equal(signer.Public())
	}
	for i := slices.IndexFunc(rest, wanted); i >= 0; i = slices.IndexFunc(rest, wanted) {
		chain = append(chain, rest[i])
		rest = slices.Delete(rest, i, i+1)
	}
	return chain, rest
}

func (s store) authorities() (*x509.CertPool, error) {
	if s.source == "" {
		return nil, nil
	}
	trusted, err := s.decodeTrusted()
	if err == nil && len(trusted) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.source, err)
	}
	pool := x509.NewCertPool()
	for _, certificate := range trusted {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// decodeTrusted follows Java where a store holds a key: its own certificate is trusted, and its issuers are not.
func (s store) decodeTrusted() (trusted []*x509.Certificate, err error) {
	switch s.format() {
	case pemFormat:
		_, trusted, err = readPEM(s.content, false, "")
	case jksFormat:
		var entries []jksEntry
		entries, err = readJKS([]byte(s.content), s.password)
		for _, entry := range entries {
			trusted = append(trusted, entry.chain[0])
		}
	case pkcs12Format:
		key, certificates, keyErr := s.readPKCS12()
		if errors.Is(keyErr, errStorePassword) {
			return nil, keyErr
		}
		if keyErr != nil {
			return pkcs12.DecodeTrustStore([]byte(s.content), s.password)
		}
		chain, rest := chainOf(key, certificates)
		trusted = slices.Concat(rest, chain[:min(1, len(chain))])
	case unknownFormat:
		err = errUnknownFormat
	}
	return trusted, err
}
