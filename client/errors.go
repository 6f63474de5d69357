package client

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Kinds of failure that callers tell apart, with errors.Is.
var (
	ErrUnreachable = errors.New("cannot reach the cluster")
	ErrNotFound    = errors.New("does not exist")
)

// Refusal is the error in a broker's reply, or nil if code is 0.
func Refusal(code int16, message *string) error {
	if message == nil {
		return kerr.ErrorForCode(code)
	}
	return WithMessage(kerr.ErrorForCode(code), *message)
}

// WithMessage puts the broker's own words, if it gave any, in place of the general ones for its error code.
func WithMessage(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return refusal{code, message}
	}
	return err
}

type refusal struct {
	code    *kerr.Error
	message string
}

func (r refusal) Error() string { return fmt.Sprintf("%s (%s)", r.message, r.code.Message) }
func (r refusal) Unwrap() error { return r.code }

// TopicError says which topic err is about. It keeps nil.
func TopicError(topic string, err error) error {
	return about("topic", topic, err, kerr.UnknownTopicOrPartition)
}

// GroupError says which group err is about. It keeps nil.
func GroupError(group string, err error) error {
	return about("group", group, err, kerr.GroupIDNotFound)
}

// UserError says which user err is about. It keeps nil.
func UserError(user string, err error) error { return about("user", user, err, kerr.ResourceNotFound) }

func about(kind, name string, err, unknown error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unknown):
		return fmt.Errorf("%s %q %w; `weir %s list` shows those that do", kind, name, ErrNotFound, kind)
	}
	return fmt.Errorf("%s %q: %w", kind, name, err)
}

// Denied reports whether the client could not sign in, or lacks a permission.
func Denied(err error) bool {
	return Unauthenticated(err) ||
		isAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed)
}

// Unauthenticated reports whether the client could not sign in.
func Unauthenticated(err error) bool {
	return isAny(err, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, errNoToken)
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
