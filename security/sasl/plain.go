package sasl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strings"
	"time"
)

// plainUsers holds the digest of each user's password, so that comparing takes the same time for any.
type plainUsers map[string][sha256.Size]byte

func newPlain(o Options) (plainUsers, error) {
	const class = "plain.PlainLoginModule"
	options, err := o.jaasOptions(class)
	if err != nil {
		return nil, err
	}
	users := plainUsers{}
	for option, password := range options {
		user, isUser := strings.CutPrefix(option, "user_")
		if !isUser {
			continue
		}
		if strings.HasPrefix(password, "${") && strings.HasSuffix(password, "}") {
			return nil, fmt.Errorf("the password of %q is a placeholder, which weir does not expand; write the password itself", user)
		}
		users[user] = sha256.Sum256([]byte(password))
	}
	if len(users) == 0 {
		return nil, fmt.Errorf(`it has no users; set listener.name.%s.plain.sasl.jaas.config=%s required user_NAME="PASSWORD";`,
			strings.ToLower(o.Listener), kafkaSecurity+class)
	}
	return users, nil
}

// Step reads the one message of RFC 4616: an identity to act as, the user and the password.
func (users plainUsers) Step(_ context.Context, _ time.Time, message []byte) ([]byte, *Login, error) {
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 {
		return nil, nil, refuse(fmt.Sprintf("Invalid SASL/PLAIN response: expected 3 tokens, got %d", len(fields)))
	}
	actAs, user, password := fields[0], fields[1], fields[2]
	want, given := users[user], sha256.Sum256([]byte(password))
	switch {
	case user == "":
		return nil, nil, refuse("Authentication failed: username not specified")
	case password == "":
		return nil, nil, refuse("Authentication failed: password not specified")
	case subtle.ConstantTimeCompare(want[:], given[:]) != 1:
		_, known := users[user]
		return nil, nil, &Refusal{Reply: "Authentication failed: Invalid username or password", Cause: wrongCredentials(user, known)}
	case actAs != "" && actAs != user:
		return nil, nil, errOtherIdentity
	}
	return nil, &Login{User: user}, nil
}

// wrongCredentials leaves out an unknown name, which may be a password typed in the wrong place.
func wrongCredentials(user string, known bool) error {
	if !known {
		return errUnknownUser
	}
	return fmt.Errorf("wrong password for user %q", user)
}
