package security

import (
	"crypto/x509"
	"os"
	"strings"
	"testing"
)

func settings(pairs ...string) Settings {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1]
			}
		}
		return ""
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testFile(name string) string { return string(must(os.ReadFile("testdata/" + name))) }

func fileSettings(kind, name, password, keyPassword string) Settings {
	return settings("ssl."+kind+".location", "testdata/"+name, "ssl."+kind+".password", password, "ssl.key.password", keyPassword)
}

func TestEveryFormOfKeyStoreGivesTheSameChain(t *testing.T) {
	pem := testFile("server.pem")
	stores := map[string]Settings{
		"one line":    settings("ssl.keystore.key", strings.ReplaceAll(pem, "\n", "")),
		"escaped":     settings("ssl.keystore.key", strings.ReplaceAll(pem, "\n", `\n`)),
		"BOM, CRLF":   settings("ssl.keystore.key", "\uFEFF"+strings.ReplaceAll(pem, "\n", " \r\n")),
		"no password": fileSettings("keystore", "server.jks", "", "key-secret"),
	}
	for _, name := range []string{"server.pem", "server-aes.pem", "server-3des.pem", "server.p12", "both.p12", "server.jks"} {
		stores[name] = fileSettings("keystore", name, "store-secret", "key-secret")
	}
	for name, get := range stores {
		identities, err := KeyStore(get)
		if err != nil || len(identities) != 1 || len(identities[0].Certificate) != 2 || identities[0].Leaf.Subject.CommonName != "server" {
			t.Errorf("%s: got %d identities, error %v; want the server's certificate and then its issuer's", name, len(identities), err)
		}
	}
}

func TestTrustStoresTrustWhatJavaDoes(t *testing.T) {
	_, authority, err := readPEM(testFile("ca.pem"), false, "")
	if err != nil {
		t.Fatal(err)
	}
	for name, trusted := range map[string]bool{"ca.pem": true, "trust.jks": true, "trust.p12": true, "both.p12": true, "server.p12": false, "server.jks": false} {
		pool, err := TrustStore(fileSettings("truststore", name, "store-secret", ""))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, err := authority[0].Verify(x509.VerifyOptions{Roots: pool}); (err == nil) != trusted {
			t.Errorf("%s: verifying the authority gave %v", name, err)
		}
	}
}

func TestUnusableKeyStoresNameTheCause(t *testing.T) {
	pem := testFile("server.pem")
	for want, get := range map[string]Settings{
		"server.p12: the store's password": fileSettings("keystore", "server.p12", "wrong", ""),
		"server.jks: the store's password": fileSettings("keystore", "server.jks", "wrong", "key-secret"),
		"server.jks: the key cannot":       fileSettings("keystore", "server.jks", "store-secret", ""),
		"check ssl.key.password":           fileSettings("keystore", "server-aes.pem", "", "wrong"),
		"set ssl.key.password":             fileSettings("keystore", "server-3des.pem", "", ""),
		"no private key":                   fileSettings("keystore", "trust.jks", "store-secret", ""),
		"not in PEM, PKCS12 or JKS":        fileSettings("keystore", "generate.sh", "", ""),
		"not a regular file":               fileSettings("keystore", ".", "", ""),
		"no END line":                      settings("ssl.keystore.key", pem[:len(pem)-40]),
		"no certificate that matches":      settings("ssl.keystore.key", pem[:strings.LastIndex(pem, "-----BEGIN")]),
		"keep one":                         settings("ssl.keystore.key", pem, "ssl.keystore.location", "testdata/server.pem"),
	} {
		if _, err := KeyStore(get); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one containing %q", err, want)
		}
	}
}

// PKCS12 is left out: it is a library's, and a file chooses how long its key derivation takes.
func FuzzStores(f *testing.F) {
	for _, name := range []string{"server.pem", "server-3des.pem", "server.jks", "trust.jks"} {
		f.Add(testFile(name))
	}
	f.Fuzz(func(t *testing.T, content string) {
		s := store{source: "fuzz", content: content, keyPassword: "key-secret"}
		if s.format() == pkcs12Format {
			return
		}
		if identities, err := s.identities(); err == nil && identities[0].Leaf == nil {
			t.Error("a key came without its certificate")
		}
		if pool, err := s.authorities(); err == nil && pool == nil {
			t.Error("a trust store gave no pool, which would mean the system's")
		}
	})
}
