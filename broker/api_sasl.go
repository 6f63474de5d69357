package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/acl"
	"github.com/weirmq/weir/security/sasl"
)

const maxSASLAuthenticateVersion = 2

var errSessionExpired = errors.New("the SASL session has expired, and the client did not authenticate again")

func (n *Node) authenticationAPIs() []api {
	return []api{
		stream(kmsg.SASLHandshake, 0, 1, (*conn).saslHandshake, anyClient),
		serve(0, maxSASLAuthenticateVersion, strayAuthenticate, anyClient),
		serve(0, 0, n.describeSCRAMCredentials, onCluster(acl.Describe)),
		serve(0, 0, n.alterSCRAMCredentials, onCluster(acl.Alter)),
	}
}

// saslSession is a connection's login. The zero value is none.
type saslSession struct {
	mechanism string
	expires   time.Time // zero for never
}

// lapsed reports whether a request with this key comes too late.
func (s *saslSession) lapsed(key int16, now time.Time) bool {
	return !s.expires.IsZero() && now.After(s.expires) && key != kmsg.SASLHandshake.Int16()
}

// logIn serves only ApiVersions and the SASL exchange until that has succeeded.
func (c *conn) logIn() error {
	defer func(usual int) { c.frames.maxFrame = usual }(c.frames.maxFrame)
	c.frames.maxFrame = min(c.frames.maxFrame, c.gate.maxFrame)
	for c.session.mechanism == "" {
		body, err := c.nextRequest()
		if _, gone := errors.AsType[hangUp](err); err != nil && !gone {
			return fmt.Errorf("before authentication, when sasl.server.max.receive.size=%d applies: %w", c.gate.maxFrame, err)
		} else if err != nil {
			return err
		}
		if key := kmsg.Key(c.header.Key); key != kmsg.ApiVersions && key != kmsg.SASLHandshake {
			return c.refuse(fmt.Errorf("the client sent %s without logging in; it needs SASL", key.Name()))
		}
		err = c.dispatch(body)
		if c.endRequest(); err != nil {
			return err
		}
	}
	return nil
}

// saslHandshake runs a whole exchange, the first or a later one. After v0 the messages are bare
// frames, and after v1 they are SaslAuthenticate requests.
func (c *conn) saslHandshake(body []byte) error {
	req := new(kmsg.SASLHandshakeRequest)
	if err := c.decode(req, body); err != nil {
		return err
	}
	resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
	reply := func() error { return c.respond(func() kmsg.Response { return resp }) }
	again := c.session.mechanism != ""
	if c.gate.Mechanisms == nil || c.fromNode() || again && c.session.expires.IsZero() {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return reply()
	}
	resp.SupportedMechanisms = c.gate.Mechanisms
	mechanism, enabled := c.gate.mechanisms[req.Mechanism]
	if !enabled {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		failure := c.refuse(fmt.Errorf("the mechanism %.40q is not in sasl.enabled.mechanisms", req.Mechanism))
		_ = reply() // The connection ends either way, and the failure says more.
		return failure
	}
	if err := reply(); err != nil {
		return err
	}
	exchange := func() error { return c.exchange(req.Mechanism, mechanism, req.Version == 0) }
	if again {
		return c.withinDeadline(exchange)
	}
	return exchange()
}

func (c *conn) exchange(name string, mechanism sasl.Mechanism, bare bool) error {
	defer func(usual int) { c.frames.maxFrame = usual }(c.frames.maxFrame)
	c.frames.maxFrame = min(c.frames.maxFrame, c.gate.maxFrame)
	for exchange := mechanism.Begin(); ; {
		message, err := c.nextSASLMessage(bare)
		if err != nil {
			return err
		}
		resp := &kmsg.SASLAuthenticateResponse{Version: c.header.Version}
		now := time.Now()
		reply, login, err := exchange.Step(c.ctx, now, message)
		if err == nil && login != nil {
			resp.SessionLifetimeMillis, err = c.beginSession(name, login, mechanism.MaxSession, now)
		}
		if err != nil {
			return c.failExchange(name, resp, bare, err)
		}
		resp.SASLAuthBytes = append([]byte{}, reply...)
		if err := c.sendSASLMessage(resp, bare); err != nil || login != nil {
			return err
		}
	}
}

func (c *conn) nextSASLMessage(bare bool) ([]byte, error) {
	if c.endRequest(); bare {
		return c.nextFrame()
	}
	body, err := c.nextRequest()
	if err != nil {
		return nil, err
	}
	if h := c.header; h.Key != kmsg.SASLAuthenticate.Int16() || h.Version < 0 || h.Version > maxSASLAuthenticateVersion {
		return nil, c.refuse(fmt.Errorf("the client sent %s v%d in the middle of logging in", kmsg.NameForKey(h.Key), h.Version))
	}
	req := new(kmsg.SASLAuthenticateRequest)
	err = c.decode(req, body)
	return req.SASLAuthBytes, err
}

func (c *conn) sendSASLMessage(resp *kmsg.SASLAuthenticateResponse, bare bool) error {
	if !bare {
		return c.respond(func() kmsg.Response { return resp })
	}
	c.replies.out.AddBytes(append(binary.BigEndian.AppendUint32(nil, uint32(len(resp.SASLAuthBytes))), resp.SASLAuthBytes...))
	return c.send()
}

// beginSession returns the session's length in milliseconds, or 0 if it has no end.
func (c *conn) beginSession(mechanism string, login *sasl.Login, limit time.Duration, now time.Time) (int64, error) {
	user := security.User(login.User)
	if c.session.mechanism == "" {
		c.user = user
	} else if user != c.user || mechanism != c.session.mechanism {
		const changed = "Cannot change principals or mechanisms during re-authentication"
		return 0, &sasl.Refusal{Reply: changed, Cause: fmt.Errorf("%q tried to go on as %q, with %s", c.user, user, mechanism)}
	}
	c.session = saslSession{mechanism: mechanism, expires: login.Expires}
	if limit > 0 && (login.Expires.IsZero() || login.Expires.Sub(now) > limit) {
		c.session.expires = now.Add(limit)
	}
	if c.session.expires.IsZero() {
		return 0, nil
	}
	return max(1, c.session.expires.Sub(now).Milliseconds()), nil
}

// failExchange tells the client, if its version of the handshake has a way to.
func (c *conn) failExchange(mechanism string, resp *kmsg.SASLAuthenticateResponse, bare bool, cause error) error {
	stage := "authentication"
	if c.session.mechanism != "" {
		stage = "re-authentication"
	}
	message := fmt.Sprintf("Authentication failed during %s due to invalid credentials with SASL mechanism %s", stage, mechanism)
	if refusal, ok := errors.AsType[*sasl.Refusal](cause); ok {
		message = refusal.Reply
	}
	resp.ErrorCode, resp.ErrorMessage, resp.SASLAuthBytes = kerr.SaslAuthenticationFailed.Code, &message, []byte{}
	failure := c.refuse(fmt.Errorf("%s: %w", mechanism, cause))
	if !bare {
		_ = c.sendSASLMessage(resp, false) // The connection ends either way, and the failure says more.
	}
	return failure
}

// strayAuthenticate answers a SaslAuthenticate that follows no handshake.
func strayAuthenticate(_ *call, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	err := protocol.Errorf(kerr.IllegalSaslState, "SaslAuthenticate request received after successful authentication")
	return &kmsg.SASLAuthenticateResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err), SASLAuthBytes: []byte{}}
}
