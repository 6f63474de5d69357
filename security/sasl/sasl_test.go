package sasl

import (
	"crypto/ed25519"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"go.uber.org/zap"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	now      = time.Unix(1_000_000, 0)
	tokenKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

func options(t testing.TB, changes map[string]string) Options {
	keys := filepath.Join(t.TempDir(), "keys")
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: tokenKey.Public()}, {Key: []byte(strings.Repeat("s", 32))}}}
	if err := os.WriteFile(keys, must(json.Marshal(set)), 0o600); err != nil {
		t.Fatal(err)
	}
	values := map[string]string{
		"sasl.jaas.config":                   kafkaSecurity + `plain.PlainLoginModule required username="node" password="own" user_user="pencil";`,
		"sasl.oauthbearer.jwks.endpoint.url": "file:" + keys, "sasl.oauthbearer.sub.claim.name": "sub",
		"sasl.oauthbearer.expected.issuer": "i", "sasl.oauthbearer.expected.audience": "a",
	}
	credential := must(SCRAMs[0].NewCredential("pencil", []byte("salt")))
	return Options{
		Listener: "L", Logger: zap.NewNop(),
		Users: func(user string, _ int8) (Credential, bool) { return credential, user == "user" },
		Settings: func(name string) string {
			if value, changed := changes[name]; changed {
				return value
			}
			return values[name]
		},
	}
}

func bearer(key jose.SigningKey) string {
	claims := jwt.Claims{Subject: "user", Issuer: "i", Audience: jwt.Audience{"a"}, Expiry: jwt.NewNumericDate(now.Add(time.Hour))}
	return "n,,\x01x=y\x01auth=Bearer " + must(jwt.Signed(must(jose.NewSigner(key, nil))).Claims(claims).Serialize()) + "\x01\x01"
}

func TestOnlyAPrivateKeySignsTokens(t *testing.T) {
	mechanism := must(New(t.Context(), "OAUTHBEARER", options(t, nil)))
	for name, key := range map[string]jose.SigningKey{
		"private": {Algorithm: jose.EdDSA, Key: tokenKey},
		"public":  {Algorithm: jose.HS256, Key: []byte(tokenKey.Public().(ed25519.PublicKey))},
		"shared":  {Algorithm: jose.HS256, Key: []byte(strings.Repeat("s", 32))},
	} {
		if _, login, err := mechanism.Begin().Step(t.Context(), now, []byte(bearer(key))); err != nil || (login != nil) != (name == "private") {
			t.Errorf("a token signed with the %s key gave login %v, error %v", name, login, err)
		}
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	for want, c := range map[string][3]string{
		"only on a loopback listener": {"OAUTHBEARER", "sasl.server.callback.handler.class", kafkaSecurity + unsignedHandler},
		"tokens of any issuer":        {"OAUTHBEARER", "sasl.oauthbearer.expected.issuer", ""},
		"https:, http: or file:":      {"OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url", "/keys"},
		"is a placeholder":            {"PLAIN", "sasl.jaas.config", kafkaSecurity + `plain.PlainLoginModule required user_a="${env:A}";`},
		"it has no users":             {"PLAIN", "sasl.jaas.config", `com.example.Module required user_a="b";`},
	} {
		if _, err := New(t.Context(), c[0], options(t, map[string]string{c[1]: c[2]})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one containing %q", err, want)
		}
	}
}

// No input can log in by SCRAM, whose nonce it cannot know, and the others admit only their one user.
func FuzzExchanges(f *testing.F) {
	f.Add("\x00user\x00pencil", "")
	f.Add("\x00node\x00own", "")
	f.Add("n,a=user,n=user,r=abc,x=y", "c=biws,r=abc,p=AAAA")
	f.Add(bearer(jose.SigningKey{Algorithm: jose.EdDSA, Key: tokenKey}), "\x01")
	mechanisms := map[string]Mechanism{}
	for _, name := range []string{"PLAIN", "SCRAM-SHA-256", "OAUTHBEARER"} {
		mechanisms[name] = must(New(f.Context(), name, options(f, nil)))
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		for name, mechanism := range mechanisms {
			exchange := mechanism.Begin()
			_, login, err := exchange.Step(t.Context(), now, []byte(first))
			if login == nil && err == nil {
				_, login, err = exchange.Step(t.Context(), now, []byte(second))
			}
			if (login == nil) == (err == nil) || login != nil && (login.User != "user" || name == "SCRAM-SHA-256") {
				t.Errorf("%s ended with login %v, error %v", name, login, err)
			}
		}
	})
}
