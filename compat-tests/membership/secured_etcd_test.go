package membership

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

// selfSigned writes a certificate for loopback that serves as authority, server and client.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.Organization = []string{t.Name()}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	dir := t.TempDir()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func TestEtcdWithTLSAndAUserLimitedToThePrefix(t *testing.T) {
	const password = "correct-horse"
	cert, key := selfSigned(t)
	plain, secure, peer := "http://"+harness.ReserveAddr(t), "https://"+harness.ReserveAddr(t), "http://"+harness.ReserveAddr(t)
	c := start(t, harness.Options{Etcd: &harness.Etcd{Endpoint: secure}, NoStart: true, Props: harness.Props{
		"etcd.prefix": "/payments/", "etcd.username": "weir", "etcd.cert.file": cert, "etcd.key.file": key,
	}})
	dir := t.TempDir()
	startEtcd := func() *harness.Process {
		return harness.Background(t, exec.Command("etcd", "--data-dir", dir, "--listen-client-urls", plain+","+secure,
			"--advertise-client-urls", secure, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
			"--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth", "--bcrypt-cost", "4"))
	}
	etcd, encode := startEtcd(), func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for _, call := range [][2]string{
		{"user/add", `{"name":"root","password":"root"}`},
		{"role/add", `{"name":"root"}`},
		{"user/grant", `{"user":"root","role":"root"}`},
		{"user/add", `{"name":"weir","password":"` + password + `"}`},
		{"role/add", `{"name":"weir"}`},
		{"role/grant", fmt.Sprintf(`{"name":"weir","perm":{"permType":"READWRITE","key":%q,"range_end":%q}}`, encode("/payments/"), encode("/payments0"))},
		{"user/grant", `{"user":"weir","role":"weir"}`},
		{"enable", `{}`},
	} {
		harness.Eventually(t, "etcd to accept "+call[0], func() error {
			reply, err := http.Post(plain+"/v3/auth/"+call[0], "application/json", strings.NewReader(call[1]))
			if err != nil {
				return err
			}
			if reply.StatusCode != http.StatusOK {
				err = errors.New(reply.Status)
			}
			return errors.Join(err, reply.Body.Close())
		})
	}

	n := c.Node(1)
	for _, mistake := range []struct{ ca, password, logged string }{
		{"", password, "certificate signed by unknown authority"},
		{cert, "wrong-" + password, "invalid user ID or password"},
	} {
		n.Props["etcd.ca.file"], n.Props["etcd.password"] = mistake.ca, mistake.password
		require.NoError(t, n.Spawn())
		awaitLog(t, n, mistake.logged)
		require.NoError(t, n.Kill())
	}
	n.Props["etcd.password"] = password
	require.NoError(t, n.Start())
	newLedger(t, c, 1)
	harness.AwaitHealthy(t, n)

	// A restart makes etcd forget the tokens it gave out.
	require.NoError(t, etcd.Kill())
	startEtcd()
	newLedger(t, c, 1).check(t)
	require.NotContains(t, n.Log(), password)
}
