package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/weirmq/weir/client"
)

const (
	maxSessions        = 100
	maxSessionsPerUser = 5
	sessionIdleTime    = 30 * time.Minute
	sessionLifetime    = 8 * time.Hour
	signInsPerSecond   = 5
	tokenMechanism     = "OAUTHBEARER"
)

var errSignedOut = statusError{http.StatusUnauthorized, errors.New("sign in to continue")}

// session is one user's client. Their credentials stay inside it, in memory, for its later connections.
type session struct {
	token, user string
	client      *kgo.Client
	began       time.Time
	expiry      *time.Timer
}

// sessions are found by a token that the page keeps and sends. A cookie would go to every other port of localhost too.
// Where nobody signs in there is one, with the empty token.
type sessions struct {
	options Options
	signIns *rate.Limiter

	mu      sync.Mutex
	byToken map[string]*session // nil once closed
}

func newSessions(options Options) *sessions {
	return &sessions{options: options, signIns: rate.NewLimiter(signInsPerSecond, 2*signInsPerSecond), byToken: map[string]*session{}}
}

func (all *sessions) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	target, err := client.NewTarget(all.options.Server, map[string]string{"client.id": "weir-console"})
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(target.Options(append(more, kgo.Dialer(all.options.Dial), kgo.RetryTimeout(3*time.Second))...)...)
}

// find returns the request's session and extends its life.
func (all *sessions) find(r *http.Request) (*session, error) {
	if all.options.Refusal != "" {
		return nil, statusError{http.StatusForbidden, errors.New(all.options.Refusal)}
	}
	token, anonymous := "", len(all.options.Mechanisms) == 0
	if !anonymous {
		token = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byToken[token]; s != nil && (anonymous || time.Since(s.began) < sessionLifetime) {
		s.expiry.Reset(sessionIdleTime)
		return s, nil
	}
	if !anonymous {
		return nil, errSignedOut
	}
	cl, err := all.newClient()
	if err != nil {
		return nil, err
	}
	s := &session{client: cl}
	return s, all.add(s)
}

// add takes over s's client. The caller holds mu.
func (all *sessions) add(s *session) error {
	var own []*session
	for _, other := range all.byToken {
		if other.user == s.user {
			own = append(own, other)
		}
	}
	if len(own) >= maxSessionsPerUser {
		all.drop(slices.MinFunc(own, func(a, b *session) int { return a.began.Compare(b.began) }))
	}
	if all.byToken == nil || len(all.byToken) >= maxSessions {
		s.client.Close()
		return statusError{http.StatusServiceUnavailable, fmt.Errorf("this node's console is stopping or has %d sessions; try another node's", maxSessions)}
	}
	s.began, s.expiry = time.Now(), time.AfterFunc(sessionIdleTime, func() { all.end(s) })
	all.byToken[s.token] = s
	return nil
}

func (all *sessions) drop(s *session) {
	delete(all.byToken, s.token)
	s.expiry.Stop()
	s.client.Close()
}

func (all *sessions) end(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byToken[s.token] == s {
		all.drop(s)
	}
}

func (all *sessions) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byToken {
		all.drop(s)
	}
	all.byToken = nil
}

// credentials are what the sign-in form sends. For OAUTHBEARER the password is the token.
type credentials struct {
	Mechanism string `json:"mechanism"`
	User      string `json:"user"`
	Password  string `json:"password"`
}

func (c credentials) mechanism() (sasl.Mechanism, error) {
	if c.Mechanism == tokenMechanism {
		return oauth.Auth{Token: c.Password}.AsMechanism(), nil
	}
	return client.SASL(c.Mechanism, c.User, c.Password)
}

// signIn leaves judging the credentials to a broker. Its errors reach strangers, so they name nothing.
func (all *sessions) signIn(ctx context.Context, given credentials, browser string) (*session, error) {
	if !all.signIns.Allow() {
		return nil, statusError{http.StatusTooManyRequests, errors.New("too many attempts; wait a moment")}
	}
	mechanism, err := given.mechanism()
	if err != nil || given.Password == "" || !slices.Contains(all.options.Mechanisms, given.Mechanism) {
		return nil, statusError{http.StatusBadRequest, errors.New("fill in every field")}
	}
	if given.Mechanism == tokenMechanism {
		given.User = tokenLabel(given.Password)
	}
	cl, err := all.newClient(kgo.SASL(mechanism))
	if err != nil {
		return nil, err
	}
	log := all.options.Logger.With(zap.String("browser", browser), zap.String("mechanism", given.Mechanism))
	if err := cl.Ping(ctx); err != nil {
		cl.Close()
		log.Warn("a sign-in failed", zap.Error(err))
		if client.Denied(err) {
			return nil, statusError{http.StatusForbidden, errors.New("the cluster did not accept these credentials")}
		}
		return nil, statusError{http.StatusBadGateway, errors.New("the console could not reach the cluster; the node's log says why")}
	}
	log.Info("a user signed in", zap.String("user", given.User))
	s := &session{token: rand.Text(), user: given.User, client: cl}
	all.mu.Lock()
	defer all.mu.Unlock()
	return s, all.add(s)
}

// tokenLabel stands for a token's user, whom only the broker's settings can name.
func tokenLabel(token string) string {
	return fmt.Sprintf("token %.4x", sha256.Sum256([]byte(token)))
}
