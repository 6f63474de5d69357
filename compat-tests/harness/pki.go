package harness

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"time"
)

// Identity is a key with its certificate.
type Identity struct{ tls.Certificate }

// made is for calls that fail only if the harness passes nonsense.
func made[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NewAuthority makes a self-signed certificate that can issue others.
func NewAuthority() Identity {
	return Identity{}.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()[:6]}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue makes a certificate that serves for a client, and for a server on loopback or at the hosts.
func (ca Identity) Issue(subject pkix.Name, hosts ...string) Identity {
	return ca.issue(&x509.Certificate{
		Subject: subject, DNSNames: append(hosts, "localhost"), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature,
	})
}

func (ca Identity) issue(template *x509.Certificate) Identity {
	key := made(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if ca.Leaf == nil {
		ca.Leaf, ca.PrivateKey = template, key
	}
	der := made(x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey))
	return Identity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: made(x509.ParseCertificate(der))}}
}

// CertificatePEM is what a trust store holds.
func (id Identity) CertificatePEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Leaf.Raw}))
}

// KeyPEM is the key alone.
func (id Identity) KeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: made(x509.MarshalPKCS8PrivateKey(id.PrivateKey))}))
}

// PEM is what a key store holds.
func (id Identity) PEM() string { return id.KeyPEM() + id.CertificatePEM() }

// Trusting returns the settings of a client that trusts this authority, and presents own if one is given.
func (ca Identity) Trusting(own ...Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost", MinVersion: tls.VersionTLS12}
	config.RootCAs.AddCert(ca.Leaf)
	for _, id := range own {
		// Go would keep back a certificate whose authority the server does not name.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.Certificate, nil }
	}
	return config
}

// The claims that a secured cluster expects.
const (
	TokenIssuer   = "compat-issuer"
	TokenAudience = "compat-audience"
)

// Signer makes OAuth tokens.
type Signer struct {
	id  string
	key *rsa.PrivateKey
}

// NewSigner makes a key with a new ID.
func NewSigner() Signer { return Signer{rand.Text(), made(rsa.GenerateKey(rand.Reader, 2048))} }

// JWKS is the key set that verifies the signer's tokens.
func (s Signer) JWKS() string {
	return fmt.Sprintf(`{"keys":[{"kty":"RSA","use":"sig","alg":"RS256","kid":%q,"e":"AQAB","n":%q}]}`, s.id, base64.RawURLEncoding.EncodeToString(s.key.N.Bytes()))
}

// Token is valid for an hour, unless changes replace some of its claims.
func (s Signer) Token(user string, changes map[string]any) string {
	claims := map[string]any{"sub": user, "iss": TokenIssuer, "aud": TokenAudience, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(fmt.Appendf(nil, `{"alg":"RS256","kid":%q}`, s.id)) + "." + encode(made(json.Marshal(claims)))
	digest := sha256.Sum256([]byte(signed))
	return signed + "." + encode(made(rsa.SignPKCS1v15(nil, s.key, crypto.SHA256, digest[:])))
}
