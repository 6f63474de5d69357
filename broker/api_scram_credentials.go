package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/sasl"
)

// scramUser holds a user's credentials by the ID of their variant.
type scramUser map[int8]sasl.Credential

const scramUsers metadata.Kind[scramUser] = "scram"

const maxSaltBytes = 1024

// scramUserIn returns a copy, which is empty for an unknown user.
func scramUserIn(image *metadata.Image, name string) (scramUser, error) {
	user, err := scramUsers.Get(image, name)
	if user == nil || *user == nil {
		return scramUser{}, err
	}
	return *user, nil
}

// credentialOf implements sasl.Users.
func (n *Node) credentialOf(name string, variant int8) (sasl.Credential, bool) {
	user, err := scramUserIn(n.cluster.Image(), name)
	if err != nil {
		n.log.Error("a user cannot log in", zap.Error(err))
	}
	credential, known := user[variant]
	return credential, known
}

// createInitialUser acts only on a cluster without SCRAM users, so it undoes no later change.
func (n *Node) createInitialUser(ctx context.Context) error {
	settings := n.static.Authentication()
	hasUsers := func(image *metadata.Image) bool { return image.RecordCount(string(scramUsers)) > 0 }
	if settings.InitialUser == "" || hasUsers(n.cluster.Image()) {
		return nil
	}
	user := scramUser{}
	for _, variant := range sasl.SCRAMs {
		var err error
		if user[variant.ID], err = variant.NewCredential(settings.InitialPassword, []byte(rand.Text())); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, n.static.InitialBrokerRegistrationTimeout)
	defer cancel()
	err := n.cluster.Controller().ChangeRecords(ctx, func(image *metadata.Image) ([]metadata.RecordChange, error) {
		if hasUsers(image) {
			return nil, nil
		}
		return []metadata.RecordChange{scramUsers.Set(image, settings.InitialUser, &user)}, nil
	})
	if err != nil {
		return fmt.Errorf("creating sasl.scram.initial.user: %w", err)
	}
	return nil
}

// describeSCRAMCredentials lists every user if it is given none.
func (n *Node) describeSCRAMCredentials(_ *call, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	image := n.cluster.Image()
	names := mapped(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	if len(names) == 0 {
		names = scramUsers.Names(image)
	}
	for name, repeated := range distinct(names, func(name *string) string { return *name }) {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: *name}
		user, err := scramUserIn(image, *name)
		switch {
		case repeated:
			err = protocol.Errorf(kerr.DuplicateResource, "Cannot describe SCRAM credentials for the same user twice in a single request: %.200s", *name)
		case err == nil && len(user) == 0:
			err = protocol.Errorf(kerr.ResourceNotFound, "Attempt to describe a user credential that does not exist: %.200s", *name)
		default:
			for _, variant := range slices.Sorted(maps.Keys(user)) {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: variant, Iterations: user[variant].Iterations})
			}
		}
		result.ErrorCode, result.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

// credentialEdit sets one credential, or deletes it if set is nil.
type credentialEdit struct {
	user    string
	variant int8
	set     *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	invalid error
	err     error // of the last attempt to apply it
}

func credentialEdits(req *kmsg.AlterUserSCRAMCredentialsRequest) (edits []*credentialEdit) {
	var all []credentialEdit
	for _, d := range req.Deletions {
		all = append(all, credentialEdit{user: d.Name, variant: d.Mechanism})
	}
	for i, u := range req.Upsertions {
		all = append(all, credentialEdit{user: u.Name, variant: u.Mechanism, set: &req.Upsertions[i]})
	}
	for e, repeated := range distinct(all, func(e *credentialEdit) string { return e.user }) {
		if e.invalid = e.check(); e.invalid == nil && repeated {
			e.invalid = protocol.Errorf(kerr.DuplicateResource, "A user credential cannot be altered twice in the same request")
		}
		edits = append(edits, e)
	}
	return edits
}

func (e *credentialEdit) check() error {
	switch {
	case e.user == "":
		return protocol.Errorf(kerr.UnacceptableCredential, "Username must not be empty")
	case sasl.SCRAMByID(e.variant) == nil:
		return protocol.Errorf(kerr.UnsupportedSaslMechanism, "Unknown SCRAM mechanism")
	case len(e.user) > controller.MaxRecordNameBytes || !utf8.ValidString(e.user):
		return protocol.Errorf(kerr.UnacceptableCredential, "A user's name must be UTF-8 of at most %d bytes", controller.MaxRecordNameBytes)
	case e.set == nil:
	case e.set.Iterations < sasl.MinIterations:
		return protocol.Errorf(kerr.UnacceptableCredential, "Too few iterations")
	case e.set.Iterations > sasl.MaxIterations:
		return protocol.Errorf(kerr.UnacceptableCredential, "Too many iterations")
	case len(e.set.Salt) > maxSaltBytes || len(e.set.SaltedPassword) == 0:
		return protocol.Errorf(kerr.UnacceptableCredential, "The salt is longer than %d bytes, or the salted password is empty", maxSaltBytes)
	}
	return nil
}

func (e *credentialEdit) plan(image *metadata.Image) (metadata.RecordChange, error) {
	user, err := scramUserIn(image, e.user)
	_, exists := user[e.variant]
	switch {
	case err != nil:
	case e.set != nil:
		user[e.variant] = sasl.SCRAMByID(e.variant).Credential(e.set.SaltedPassword, bytes.Clone(e.set.Salt), e.set.Iterations)
	case !exists:
		err = protocol.Errorf(kerr.ResourceNotFound, "Attempt to delete a user credential that does not exist")
	default:
		delete(user, e.variant)
	}
	if len(user) == 0 {
		return scramUsers.Set(image, e.user, nil), err
	}
	return scramUsers.Set(image, e.user, &user), err
}

// alterSCRAMCredentials makes at most one change for each user, as Kafka does.
func (n *Node) alterSCRAMCredentials(c *call, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	edits := credentialEdits(req)
	ctx, cancel := n.adminContext(c, 0)
	defer cancel()
	failure := n.cluster.Controller().ChangeRecords(ctx, func(image *metadata.Image) (changes []metadata.RecordChange, _ error) {
		for _, e := range edits {
			if e.invalid != nil {
				continue
			}
			var change metadata.RecordChange
			if change, e.err = e.plan(image); e.err == nil {
				changes = append(changes, change)
			}
		}
		return changes, nil
	})
	resp := req.ResponseKind().(*kmsg.AlterUserSCRAMCredentialsResponse)
	for _, e := range edits {
		err := cmp.Or(e.invalid, e.err, failure)
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{User: e.user, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)})
	}
	return resp
}

func refuseCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest, code int16, message *string) []kmsg.AlterUserSCRAMCredentialsResponseResult {
	return mapped(credentialEdits(req), func(e *credentialEdit) kmsg.AlterUserSCRAMCredentialsResponseResult {
		return kmsg.AlterUserSCRAMCredentialsResponseResult{User: e.user, ErrorCode: code, ErrorMessage: message}
	})
}
