package sasl

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"go.uber.org/zap"
)

const (
	keysTimeout  = 5 * time.Second
	maxKeysBytes = 1 << 20
)

// keySet holds the keys that sign tokens. Logins refresh it, so it needs no goroutine.
type keySet struct {
	load func(context.Context) ([]byte, error)
	// maxAge is when keys are fetched again. minInterval keeps tokens with made-up key IDs from flooding the provider.
	maxAge, minInterval time.Duration
	log                 *zap.Logger

	current atomic.Pointer[fetchedKeys]

	fetching sync.Mutex
	tried    time.Time
}

type fetchedKeys struct {
	keys []jose.JSONWebKey
	at   time.Time
}

func newKeySet(ctx context.Context, o Options, tlsConfig *tls.Config) (*keySet, error) {
	const setting = "sasl.oauthbearer.jwks.endpoint.url"
	source, err := url.Parse(o.Settings(setting))
	if err != nil || source.Scheme != "file" && (source.Scheme != "https" && source.Scheme != "http" || source.Host == "") {
		return nil, errors.New(setting + " must be an https:, http: or file: URL")
	}
	s := &keySet{log: o.Logger.With(zap.String("url", source.Redacted()))}
	s.current.Store(new(fetchedKeys))
	if source.Scheme == "file" {
		s.load = func(context.Context) ([]byte, error) { return os.ReadFile(cmp.Or(source.Opaque, source.Path)) }
		if err := s.fetch(ctx, time.Time{}); err != nil {
			return nil, fmt.Errorf("%s: %w", setting, err)
		}
		return s, nil
	}
	if source.Scheme == "http" {
		s.log.Warn("the keys that sign tokens are fetched without TLS, so whoever can alter that traffic can forge tokens")
	}
	client := &http.Client{
		Timeout: keysTimeout, Transport: &http.Transport{TLSClientConfig: tlsConfig, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if source.Scheme == "https" && next.URL.Scheme != "https" {
				return errors.New("the redirect gives up TLS")
			}
			return nil
		},
	}
	s.load = func(ctx context.Context) ([]byte, error) { return download(ctx, client, source.String()) }
	s.maxAge = o.duration("sasl.oauthbearer.jwks.endpoint.refresh.ms", time.Millisecond)
	s.minInterval = o.duration("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", time.Millisecond)
	// A provider that is down must not keep a node from starting. The first login tries again.
	s.report(s.fetch(ctx, time.Time{}))
	return s, nil
}

func download(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxKeysBytes))
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the server answered with status %d", response.StatusCode)
	}
	return body, errors.Join(err, response.Body.Close())
}

// find returns the keys that may have signed a token. Only a login that has none waits for another's fetch.
func (s *keySet) find(ctx context.Context, now time.Time, header jose.Header) []jose.JSONWebKey {
	known := s.current.Load()
	found := known.matching(header)
	if len(found) == 0 {
		s.fetching.Lock()
	} else if now.Sub(known.at) < s.maxAge || !s.fetching.TryLock() {
		return found
	}
	defer s.fetching.Unlock()
	if now.Sub(s.tried) >= s.minInterval {
		s.tried = now
		s.report(s.fetch(ctx, now))
	}
	return s.current.Load().matching(header)
}

func (s *keySet) report(err error) {
	if err != nil {
		s.log.Warn("cannot fetch the keys that sign tokens; any earlier ones stay in use", zap.Error(err))
	}
}

func (s *keySet) fetch(ctx context.Context, now time.Time) error {
	content, err := s.load(ctx)
	if err != nil {
		return err
	}
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal([]byte(strings.TrimPrefix(string(content), "\uFEFF")), &set); err != nil {
		return fmt.Errorf("it is not a JSON Web Key Set: %w", err)
	}
	if set.Keys == nil {
		return errors.New(`it is not a JSON Web Key Set: "keys" is missing`)
	}
	fetched := &fetchedKeys{at: now}
	for _, raw := range set.Keys {
		// Providers list keys for other uses too, some of kinds that cannot be read.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.Use != "enc" {
			if key = key.Public(); key.Valid() {
				fetched.keys = append(fetched.keys, key)
			}
		}
	}
	s.current.Store(fetched)
	return nil
}

func (f *fetchedKeys) matching(header jose.Header) (found []jose.JSONWebKey) {
	for _, key := range f.keys {
		if (header.KeyID == "" || key.KeyID == header.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm) {
			found = append(found, key)
		}
	}
	return found
}
