package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/weirmq/weir/client"
)

const (
	answerTimeout = 25 * time.Second
	// maxBodyBytes holds a cursor for each of 100,000 partitions.
	maxBodyBytes   = 4 << 20
	maxSignInBytes = 32 << 10
)

// statusError is a failure whose HTTP status is known.
type statusError struct {
	status int
	error
}

func (c *Console) route() {
	c.handle("GET /api/session", c.describeSession)
	c.handle("POST /api/session", c.signIn)
	c.handle("DELETE /api/session", c.signOut)
	for pattern, ask := range map[string]question{
		"GET /api/cluster": describeCluster, "GET /api/health": checkHealth, "GET /api/broker": describeBroker, "GET /api/storage": describeStorage,
		"GET /api/topics": listTopics, "GET /api/totals": sumOffsets, "GET /api/topic": describeTopic,
		"GET /api/groups": listGroups, "GET /api/group-names": nameGroups, "GET /api/group": describeGroup,
	} {
		c.handle(pattern, c.asUser(c.turns, ask))
	}
	c.handle("POST /api/records", c.asUser(c.scanTurns, browse))
}

func (c *Console) handle(pattern string, answer func(*http.Request) (any, error)) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		body, err := answer(r.WithContext(ctx))
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			failure := classify(err)
			w.WriteHeader(failure.status)
			body = map[string]string{"error": failure.Error()}
		}
		if err := json.NewEncoder(w).Encode(body); err != nil {
			c.options.Logger.Debug("a browser did not take its answer", zap.Error(err))
		}
	})
}

func classify(err error) statusError {
	known, ok := errors.AsType[statusError](err)
	switch {
	case ok:
		return known
	case client.Denied(err):
		return statusError{http.StatusForbidden, err}
	case errors.Is(err, client.ErrNotFound):
		return statusError{http.StatusNotFound, err}
	case errors.Is(err, context.DeadlineExceeded):
		return statusError{http.StatusGatewayTimeout, errors.New("the cluster did not answer in time")}
	}
	return statusError{http.StatusBadGateway, err}
}

// question is answered with the rights of the user whose client it is given.
type question func(ctx context.Context, cl *kgo.Client, r *http.Request) (any, error)

func (c *Console) asUser(turns chan struct{}, ask question) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		s, err := c.sessions.find(r)
		if err != nil {
			return nil, err
		}
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
		answer, err := ask(r.Context(), s.client, r)
		if errors.Is(err, kerr.SaslAuthenticationFailed) { // The password has changed, or the token has expired.
			c.sessions.end(s)
			return nil, errSignedOut
		}
		return answer, err
	}
}

func readBody(r *http.Request, limit int64, into any) error {
	if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, limit)).Decode(into); err != nil {
		return statusError{http.StatusBadRequest, fmt.Errorf("the request cannot be read: %w", err)}
	}
	return nil
}

// sessionState tells the page whether to show the console, the sign-in form or a refusal.
type sessionState struct {
	Mechanisms []string `json:"mechanisms,omitempty"`
	Refusal    string   `json:"refusal,omitempty"`
	User       string   `json:"user,omitempty"`
	Token      string   `json:"token,omitempty"`
}

func (c *Console) describeSession(r *http.Request) (any, error) {
	state := sessionState{Mechanisms: c.options.Mechanisms, Refusal: c.options.Refusal}
	if s, err := c.sessions.find(r); err == nil { // Otherwise there is no user, which is the answer.
		state.User = s.user
	}
	return state, nil
}

func (c *Console) signIn(r *http.Request) (any, error) {
	var given credentials
	if err := readBody(r, maxSignInBytes, &given); err != nil {
		return nil, err
	}
	s, err := c.sessions.signIn(r.Context(), given, r.RemoteAddr)
	if err != nil {
		return nil, err
	}
	return sessionState{User: s.user, Token: s.token}, nil
}

func (c *Console) signOut(r *http.Request) (any, error) {
	s, err := c.sessions.find(r)
	if err == nil && s.token != "" {
		c.sessions.end(s)
	}
	return sessionState{}, err
}
