package change

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
)

// User is someone who can sign in with SCRAM.
type User struct {
	Name        string       `json:"name"`
	Credentials []Credential `json:"credentials"`
}

// Credential is what a broker tells of a stored password.
type Credential struct {
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// Users describes the named users, or all if none is named.
func Users(ctx context.Context, cl *kgo.Client, names ...string) ([]User, error) {
	described, err := kadm.NewClient(cl).DescribeUserSCRAMs(ctx, names...)
	users := []User{}
	for _, d := range described.Sorted() {
		err = cmp.Or(err, client.UserError(d.User, client.WithMessage(d.Err, d.ErrMessage)))
		u := User{Name: d.User}
		for _, c := range d.CredInfos {
			u.Credentials = append(u.Credentials, Credential{c.Mechanism.String(), c.Iterations})
		}
		slices.SortFunc(u.Credentials, func(a, b Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
		users = append(users, u)
	}
	return users, err
}

// SetPassword leaves the user with this password under the named mechanisms, and with no other.
func SetPassword(ctx context.Context, cl *kgo.Client, user, password string, mechanisms []string, iterations int32) error {
	// Kafka refuses a request that names a user twice. The removals come last, so a failure locks nobody out.
	var unwanted []kadm.ScramMechanism
	for _, m := range allMechanisms {
		if !slices.Contains(mechanisms, m.String()) {
			unwanted = append(unwanted, m)
		} else if err := alter(ctx, cl, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: m, Iterations: iterations, Password: password}}); err != nil {
			return err
		}
	}
	return remove(ctx, cl, user, unwanted)
}

// DeleteUser removes a user's password under every mechanism.
func DeleteUser(ctx context.Context, cl *kgo.Client, user string) error {
	return remove(ctx, cl, user, allMechanisms)
}

var allMechanisms = []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512}

func remove(ctx context.Context, cl *kgo.Client, user string, mechanisms []kadm.ScramMechanism) error {
	for _, m := range mechanisms {
		if err := alter(ctx, cl, []kadm.DeleteSCRAM{{User: user, Mechanism: m}}, nil); err != nil && !errors.Is(err, kerr.ResourceNotFound) {
			return err
		}
	}
	return nil
}

func alter(ctx context.Context, cl *kgo.Client, remove []kadm.DeleteSCRAM, set []kadm.UpsertSCRAM) error {
	altered, err := kadm.AnyE(kadm.NewClient(cl).AlterUserSCRAMs(ctx, remove, set))
	return cmp.Or(err, client.WithMessage(altered.Err, altered.ErrMessage))
}
