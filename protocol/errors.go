package protocol

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Error is a failure that a client is told about: a Kafka error code and its cause in words.
type Error struct {
	Code    int16
	Message string
}

// Errorf returns an error that matches kind under errors.Is and reaches clients with kind's code.
func Errorf(kind *kerr.Error, format string, args ...any) error {
	return &Error{Code: kind.Code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the kerr value for the code.
func (e *Error) Unwrap() error { return kerr.ErrorForCode(e.Code) }

// CodeOf returns the wire code for err. An error that carries none is UNKNOWN_SERVER_ERROR.
func CodeOf(err error) int16 {
	if err == nil {
		return 0
	}
	if described, ok := errors.AsType[*Error](err); ok {
		return described.Code
	}
	if bare, ok := errors.AsType[*kerr.Error](err); ok {
		return bare.Code
	}
	return kerr.UnknownServerError.Code
}

// MessageOf returns err's text for a reply's nullable error message.
func MessageOf(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}
