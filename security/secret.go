package security

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"time"
)

const (
	// NoSecret stands in cluster.secret for connections that prove nothing.
	NoSecret = "none"
	// NodeName is the server name by which a node's handshake differs from a client's.
	NodeName = "node.weir.invalid"
	// TLSHandshakeByte starts every TLS connection, and no other that a node serves.
	TLSHandshakeByte = 0x16
)

// Secret is cluster.secret. Each entry is the seed of a key with a self-signed certificate, so every
// node derives the same ones, and nodes meet over ordinary mutual TLS 1.3. The secret itself is never sent.
//
// A node dials with the first entry and accepts all, which lets the list change by rolling restarts.
type Secret struct {
	certificates []tls.Certificate
	dialsPlain   bool
	acceptsPlain bool
	config       *tls.Config
}

// NewSecret derives the keys. An empty list is NoSecret.
func NewSecret(entries []string) *Secret {
	s := &Secret{dialsPlain: len(entries) == 0 || entries[0] == NoSecret, acceptsPlain: len(entries) == 0}
	pool := x509.NewCertPool()
	for _, entry := range entries {
		if entry == NoSecret {
			s.acceptsPlain = true
			continue
		}
		certificate, err := nodeCertificate(entry)
		if err != nil {
			panic(fmt.Sprintf("security: a fixed template gives no certificate: %v", err))
		}
		s.certificates = append(s.certificates, certificate)
		pool.AddCert(certificate.Leaf)
	}
	if len(s.certificates) > 0 {
		s.config = &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: s.certificates[:1], ServerName: NodeName, RootCAs: pool,
			ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		}
	}
	return s
}

func nodeCertificate(secret string) (tls.Certificate, error) {
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "weir cluster.secret ed25519", ed25519.SeedSize)
	if err != nil {
		return tls.Certificate{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	// It is valid at any time, so that a wrong clock cannot part a node from its cluster.
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: NodeName}, DNSNames: []string{NodeName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// ServerConfig admits only nodes. It is nil if there is no secret.
func (s *Secret) ServerConfig() *tls.Config { return s.config }

// AcceptsPlain reports whether a connection that proves nothing may come from a node.
func (s *Secret) AcceptsPlain() bool { return s.acceptsPlain }

// DialsPlain reports whether Dial proves nothing.
func (s *Secret) DialsPlain() bool { return s.dialsPlain }

// Certificates returns those that are accepted. The first is the node's own.
func (s *Secret) Certificates() []tls.Certificate { return s.certificates }

// Dial connects to any listener of another node.
func (s *Secret) Dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || s.dialsPlain {
		return socket, err
	}
	return handshake(ctx, tls.Client(socket, s.config))
}

// Accept completes the handshake of a node that has dialled.
func (s *Secret) Accept(ctx context.Context, socket net.Conn) (net.Conn, error) {
	rationed := &rationedConn{Conn: socket, left: maxNodeHandshake}
	link, err := handshake(ctx, tls.Server(rationed, s.config))
	rationed.proved = true
	return link, err
}

// maxNodeHandshake is several times what a node sends. crypto/tls would hold over 256 KiB for a stranger.
const maxNodeHandshake = 8 << 10

var errLongHandshake = fmt.Errorf("the handshake takes more than %d bytes", maxNodeHandshake)

// rationedConn bounds what is read from a peer until it has proved the secret.
type rationedConn struct {
	net.Conn
	left   int
	proved bool
}

func (c *rationedConn) Read(p []byte) (int, error) {
	if c.proved {
		return c.Conn.Read(p)
	}
	if c.left == 0 {
		return 0, errLongHandshake
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

func handshake(ctx context.Context, conn *tls.Conn) (net.Conn, error) {
	link := nodeConn{conn}
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = link.Close() // The handshake's error is the one that tells.
		if ctx.Err() != nil || Interrupted(err) {
			return nil, err
		}
		return nil, fmt.Errorf("%s did not prove cluster.secret, which must be the same on every node: %w", conn.RemoteAddr(), err)
	}
	return link, nil
}

// Interrupted reports whether a handshake ended with its connection, and not by either side's verdict.
func Interrupted(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" && network.Op != "local error" // how crypto/tls reports alerts
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// nodeConn closes without TLS's farewell, which could wait for a frozen peer. Every protocol
// between nodes knows the length of its messages.
type nodeConn struct{ *tls.Conn }

func (c nodeConn) Close() error { return c.NetConn().Close() }
