package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/change"
	"github.com/weirmq/weir/client/pipe"
	"github.com/weirmq/weir/terminal"
)

const maxPasswordBytes = 4096

func newUserCommand() *cobra.Command {
	return family("user", "Manage the users who sign in with SCRAM",
		remote(&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the users", Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions}, listUsers),
		newUserSetCommand(),
		destructive(&cobra.Command{Use: "delete USER...", Short: "Delete users; their ACLs stay", Args: operands(1, -1), ValidArgsFunction: completeUsers}, deleteUsers),
	)
}

func listUsers(ctx context.Context, s *session) error {
	users, err := change.Users(ctx, s.cl)
	if err != nil {
		return err
	}
	return s.print(users, userTable(users))
}

func userTable(users []change.User) *terminal.Table {
	table := terminal.NewTable("USER", "MECHANISM", "ITERATIONS")
	for _, u := range users {
		for _, c := range u.Credentials {
			table.Row(u.Name, c.Mechanism, c.Iterations)
		}
	}
	return table
}

func newUserSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set USER", Short: "Create a user, or change a password", Args: operands(1, 1), ValidArgsFunction: completeUsers,
		Long: "Create a user, or change a password. The password is asked for, or is the one line of standard input.\n" +
			"The former password stops working for every mechanism.",
		Example: "  weir user set alice\n  weir user set alice < password.txt",
	}
	both := []string{kadm.ScramSha256.String(), kadm.ScramSha512.String()}
	names := cmd.Flags().StringSlice("mechanism", both, "the `MECHANISMS` with which the user may sign in")
	iterations := cmd.Flags().Int32("iterations", 8192, "rounds of hashing, from 4096 to 16384")
	completeFlag(cmd, "mechanism", completeFrom(both...))
	return remote(cmd, func(ctx context.Context, s *session) error {
		var mechanisms []string
		for _, name := range *names {
			if mechanisms = append(mechanisms, strings.ToUpper(name)); !slices.Contains(both, strings.ToUpper(name)) {
				mechanisms = nil
				break
			}
		}
		if len(mechanisms) == 0 {
			return usagef("--mechanism must be %s", strings.Join(both, " or "))
		}
		s.pause()
		password, err := readPassword(ctx, cmd)
		s.resume()
		if err != nil {
			return err
		}
		return s.forEach("user", s.args, func(name string) (string, error) {
			return "password set", client.UserError(name, change.SetPassword(ctx, s.cl, name, password, mechanisms, *iterations))
		})
	})
}

func readPassword(ctx context.Context, cmd *cobra.Command) (password string, err error) {
	if in := cmd.InOrStdin(); terminal.Is(in) {
		password, err = askPassword(ctx, in.(*os.File), cmd.ErrOrStderr())
	} else {
		var raw []byte
		raw, err = io.ReadAll(io.LimitReader(pipe.TextReader(in), maxPasswordBytes+1))
		if password = strings.TrimRight(string(raw), "\r\n"); len(raw) > maxPasswordBytes || strings.ContainsAny(password, "\r\n") {
			err = cmp.Or(err, usagef("standard input must hold only the password, on one line of at most %d bytes", maxPasswordBytes))
		}
	}
	if err == nil && password == "" {
		err = usagef("the password is empty")
	}
	return password, err
}

func askPassword(ctx context.Context, in *os.File, out io.Writer) (string, error) {
	password, err := terminal.AskSecret(ctx, in, out, "Password: ")
	if err != nil {
		return "", err
	}
	again, err := terminal.AskSecret(ctx, in, out, "Again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ, so nothing was changed")
	}
	return password, err
}

func deleteUsers(ctx context.Context, s *session) error {
	users, err := change.Users(ctx, s.cl, s.args...)
	if err != nil {
		return err
	}
	if err := s.confirm(ctx, fmt.Sprintf("Delete %s?", terminal.Count(len(users), "user")), userTable(users)); err != nil {
		return err
	}
	return s.forEach("user", s.args, func(name string) (string, error) {
		return "deleted", client.UserError(name, change.DeleteUser(ctx, s.cl, name))
	})
}
