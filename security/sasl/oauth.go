package sasl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"go.uber.org/zap"

	"github.com/weirmq/weir/security"
)

const invalidToken = `{"status":"invalid_token"}`

// unsignedHandler is the class with which Kafka takes any token at its word. Test suites rely on it.
const unsignedHandler = "oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"

// bearerMessage is the client's message of RFC 7628. Extensions are passed over, as in Kafka.
var bearerMessage = regexp.MustCompile(`^[ny],(?:a=(` + saslName + `))?,\x01(?:\w+=[^\x01]*\x01)*?auth=(?i:bearer) +([^\x01]+)\x01(?:\w+=[^\x01]*\x01)*\x01$`)

// signatures leaves out unsigned tokens and shared keys, under which a public key would sign.
var signatures = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

type bearerExchange struct {
	validator *tokenValidator
	rejected  error
}

// Step answers a bad token with a status, and fails only when the client has acknowledged that.
func (e *bearerExchange) Step(ctx context.Context, now time.Time, message []byte) ([]byte, *Login, error) {
	if e.rejected != nil {
		return nil, nil, &Refusal{Reply: invalidToken, Cause: e.rejected}
	}
	match := bearerMessage.FindStringSubmatch(string(message))
	if match == nil {
		return nil, nil, errors.New("the OAUTHBEARER message is malformed")
	}
	var login *Login
	if login, e.rejected = e.validator.validate(ctx, now, match[2]); e.rejected != nil {
		return []byte(invalidToken), nil, nil // the next step returns it
	}
	if actAs := unescapeName.Replace(match[1]); actAs != "" && actAs != login.User {
		return nil, nil, errOtherIdentity
	}
	return nil, login, nil
}

type tokenValidator struct {
	keys      *keySet // nil if tokens are unsigned
	expected  jwt.Expected
	userClaim string
	skew      time.Duration
}

func newTokenValidator(ctx context.Context, o Options) (v *tokenValidator, err error) {
	get := func(name string) string { return o.Settings("sasl.oauthbearer." + name) }
	v = &tokenValidator{
		expected:  jwt.Expected{Issuer: get("expected.issuer")},
		userClaim: get("sub.claim.name"), skew: o.duration("sasl.oauthbearer.clock.skew.seconds", time.Second),
	}
	if audiences := get("expected.audience"); audiences != "" {
		v.expected.AnyAudience = strings.Split(audiences, ",")
	}
	if strings.HasSuffix(o.Settings("sasl.server.callback.handler.class"), unsignedHandler) {
		if !o.Loopback {
			return nil, errors.New("unsigned tokens let anyone be any user, so they are accepted only on a loopback listener; remove sasl.server.callback.handler.class")
		}
		o.Logger.Warn("this listener accepts unsigned tokens, so anyone on this machine can be any user", zap.String("listener", o.Listener))
		return v, nil
	}
	if get("jwks.endpoint.url") == "" {
		return nil, errors.New("tokens must be signed; set sasl.oauthbearer.jwks.endpoint.url")
	}
	for _, claim := range []string{"issuer", "audience"} {
		if get("expected."+claim) == "" && get("allow.unverified."+claim) != "true" {
			return nil, fmt.Errorf("tokens of any %[1]s would be accepted; set sasl.oauthbearer.expected.%[1]s, or sasl.oauthbearer.allow.unverified.%[1]s=true", claim)
		}
	}
	// As in Kafka, the login module's ssl.* options secure the connection to the keys.
	options, err := o.jaasOptions("oauthbearer.OAuthBearerLoginModule")
	if err != nil {
		return nil, err
	}
	tlsConfig, err := security.ClientTLS(func(name string) string { return options[name] })
	if err != nil {
		return nil, err
	}
	v.keys, err = newKeySet(ctx, o, tlsConfig)
	return v, err
}

// readClaims fills in each destination. Its errors never quote the token.
func (v *tokenValidator) readClaims(ctx context.Context, now time.Time, text string, into ...any) error {
	if v.keys == nil {
		token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{"none"})
		if err != nil || token.UnsafeClaimsWithoutVerification(into...) != nil {
			return errors.New("the token is not an unsigned JWT")
		}
		return nil
	}
	token, err := jwt.ParseSigned(text, signatures)
	if err != nil {
		return errors.New("the token is not a JWT signed with RSA, ECDSA or EdDSA")
	}
	header := token.Headers[0]
	keys := v.keys.find(ctx, now, header)
	if len(keys) == 0 {
		return fmt.Errorf("sasl.oauthbearer.jwks.endpoint.url has no %s key with the token's ID %.64q", header.Algorithm, header.KeyID)
	}
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool { return token.Claims(key.Key, into...) == nil }) {
		return errors.New("the token's signature is wrong, or its claims are malformed")
	}
	return nil
}

func (v *tokenValidator) validate(ctx context.Context, now time.Time, text string) (*Login, error) {
	var claims jwt.Claims
	var all map[string]any
	if err := v.readClaims(ctx, now, text, &claims, &all); err != nil {
		return nil, err
	}
	user, _ := all[v.userClaim].(string)
	if user = strings.TrimSpace(user); user == "" || claims.Expiry == nil {
		return nil, fmt.Errorf("the token lacks the claim exp or %s", v.userClaim)
	}
	if err := claims.ValidateWithLeeway(v.expected.WithTime(now), v.skew); err != nil {
		return nil, fmt.Errorf("the token of user %q: %w", user, err)
	}
	login := &Login{User: user, Expires: claims.Expiry.Time()}
	if !login.Expires.After(now) {
		login.Expires = login.Expires.Add(v.skew)
	}
	return login, nil
}
