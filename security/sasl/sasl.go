// Package sasl is the server's side of the SASL mechanisms PLAIN, SCRAM and OAUTHBEARER.
package sasl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/security"
)

// Exchange is one client's attempt to log in.
type Exchange interface {
	// Step answers a message. The exchange ends with a login or an error.
	Step(ctx context.Context, now time.Time, message []byte) (reply []byte, login *Login, err error)
}

// Login is the outcome of an exchange.
type Login struct {
	User    string
	Expires time.Time // zero unless the credential ends
}

// Refusal is an error with words for the client. Those of any other error are only for the log:
// they may tell which users exist.
type Refusal struct {
	Reply string
	Cause error
}

func (r *Refusal) Error() string { return r.Cause.Error() }

func refuse(reply string) error { return &Refusal{Reply: reply, Cause: errors.New(reply)} }

var errOtherIdentity = refuse("Authentication failed: Client requested an authorization id that is different from username")

// Mechanism is one mechanism on one listener.
type Mechanism struct {
	Begin func() Exchange
	// MaxSession is connections.max.reauth.ms; 0 means no limit.
	MaxSession time.Duration
}

// Options are what a mechanism is made from.
type Options struct {
	Listener string
	Loopback bool              // whether only this machine can reach the listener
	Settings security.Settings // as they apply to this mechanism on this listener
	Users    Users
	Logger   *zap.Logger
}

const kafkaSecurity = "org.apache.kafka.common.security."

// builtIn lists the classes of Kafka whose work a mechanism does, by the setting that may name them.
var builtIn = map[string][]string{
	"sasl.server.callback.handler.class": {
		"plain.internals.PlainServerCallbackHandler", "scram.internals.ScramServerCallbackHandler",
		"oauthbearer.OAuthBearerValidatorCallbackHandler", "oauthbearer.secured.OAuthBearerValidatorCallbackHandler", unsignedHandler,
	},
	"sasl.oauthbearer.jwt.validator.class": {"oauthbearer.DefaultJwtValidator", "oauthbearer.BrokerJwtValidator"},
}

// New makes the mechanism of a name.
func New(ctx context.Context, name string, o Options) (m Mechanism, err error) {
	for _, setting := range []string{"sasl.server.callback.handler.class", "sasl.oauthbearer.jwt.validator.class"} {
		if class := o.Settings(setting); class != "" && !slices.Contains(builtIn[setting], strings.TrimPrefix(class, kafkaSecurity)) {
			return m, fmt.Errorf("%s=%q is not supported: weir cannot load Java plug-ins; remove the setting", setting, class)
		}
	}
	m.MaxSession = o.duration("connections.max.reauth.ms", time.Millisecond)
	if scram := SCRAMByName(name); scram != nil {
		m.Begin = func() Exchange { return &scramExchange{SCRAM: scram, users: o.Users} }
		_, err = o.jaasOptions("scram.ScramLoginModule")
		return m, err
	}
	switch name {
	case "PLAIN":
		var users plainUsers
		users, err = newPlain(o)
		m.Begin = func() Exchange { return users }
	case "OAUTHBEARER":
		var validator *tokenValidator
		validator, err = newTokenValidator(ctx, o)
		m.Begin = func() Exchange { return &bearerExchange{validator: validator} }
	default:
		err = errors.New("it is not supported; choose sasl.enabled.mechanisms from PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER")
	}
	return m, err
}

// duration reads a setting that config has checked to be a number. A negative one counts as 0.
func (o Options) duration(name string, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	count, _ := strconv.ParseInt(o.Settings(name), 10, 64)
	return time.Duration(max(0, min(count, int64(century/unit)))) * unit
}

// jaasOptions returns the options of one of Kafka's login modules, from sasl.jaas.config or else the JAAS file.
func (o Options) jaasOptions(class string) (map[string]string, error) {
	modules, err := o.loginModules()
	if err != nil {
		return nil, err
	}
	options := map[string]string{}
	for _, module := range slices.Backward(modules) { // The first to give an option wins.
		if module.Class == kafkaSecurity+class {
			maps.Copy(options, module.Options)
		}
	}
	return options, nil
}

func (o Options) loginModules() ([]security.LoginModule, error) {
	if inline := o.Settings("sasl.jaas.config"); inline != "" {
		modules, err := security.ParseJAAS(inline)
		if err != nil {
			return nil, fmt.Errorf("sasl.jaas.config: %w", err)
		}
		return modules, nil
	}
	path := o.Settings("java.security.auth.login.config")
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the JAAS file: %w", err)
	}
	sections, err := security.ParseJAASFile(string(content))
	if err != nil {
		return nil, fmt.Errorf("the JAAS file %s: %w", path, err)
	}
	if own, ok := sections[strings.ToLower(o.Listener)+".KafkaServer"]; ok {
		return own, nil
	}
	return sections["KafkaServer"], nil
}
