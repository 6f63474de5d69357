package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// guard is an API's row in the table of rights.
type guard struct {
	// needs is the least that lets the request through, as words such as "read_topic".
	needs string
	// request sets the stage, as a super user, and returns a request that is in order but for rights.
	request func(r *run) kmsg.Request
}

// singleRights are each tried alone against every API, which shows what else would let a request through.
var singleRights = strings.Fields(`
	read_topic write_topic create_topic delete_topic alter_topic describe_topic describeconfigs_topic alterconfigs_topic
	read_group delete_group describe_group describeconfigs_group alterconfigs_group write_transactionalid describe_transactionalid
	create_cluster delete_cluster alter_cluster describe_cluster clusteraction_cluster describeconfigs_cluster alterconfigs_cluster idempotentwrite_cluster`)

// holderOf names the user who has exactly these rights, on everything that scripts make.
func holderOf(rights ...string) string { return strings.Join(append([]string{"may"}, rights...), "__") }

// rightsAt returns what a row needs at a version.
func rightsAt(key kmsg.Key, version int16) []string {
	if key == kmsg.AddPartitionsToTxn && version >= 4 {
		return []string{"clusteraction_cluster"}
	}
	return strings.Fields(guards[key].needs)
}

// shortOf returns the users who lack one of the rights each.
func shortOf(rights []string) (users []string) {
	for i := range rights {
		users = append(users, holderOf(slices.Delete(slices.Clone(rights), i, i+1)...))
	}
	return users
}

func rightHolders() []string {
	users := []string{holderOf()}
	for _, right := range singleRights {
		users = append(users, holderOf(right))
	}
	for _, g := range guards {
		users = append(append(users, holderOf(strings.Fields(g.needs)...)), shortOf(strings.Fields(g.needs))...)
	}
	return slices.Compact(slices.Sorted(slices.Values(users)))
}

func TestAuthorizesAsKafkaDoes(t *testing.T) {
	t.Parallel()
	holders := rightHolders()
	s := launchSecured(t, slices.Concat(holders, slices.Collect(maps.Keys(aclScripts))))
	_, _, err := s.compare(func(r *run) {
		var bindings []binding
		for _, user := range holders {
			for _, right := range strings.Split(user, "__")[1:] {
				bindings = append(bindings, allow(user, right, "diff-..."))
			}
		}
		r.grant(bindings...)
	})
	require.NoError(t, err)

	for _, key := range slices.Sorted(maps.Keys(s.subject.advertised)) {
		if guards[key].request == nil {
			if h.Target() == h.Weir {
				t.Errorf("%s is advertised and has no row in guards", key.Name())
			}
			continue
		}
		api := s.subject.advertised[key]
		if key == kmsg.Produce {
			api.MinVersion = 3 // Earlier ones are only listed.
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			s.play(t, fmt.Sprintf("%s/v%d", key.Name(), version), func(v visit) { tryUsers(v, key, version) })
		}
		s.play(t, key.Name()+"/single rights", func(v visit) {
			v.run = stage(v.run, key)
			req := guards[key].request(v.run)
			for _, right := range singleRights {
				v.as(holderOf(right), right, req)
			}
		})
	}
	for user, script := range aclScripts {
		s.play(t, user, func(v visit) { script(v, user) })
	}
}

// stage keeps other scripts' groups and transactions out of listings.
func stage(r *run, key kmsg.Key) *run {
	if key == kmsg.ListGroups || key == kmsg.ListTransactions || key == kmsg.ListConfigResources {
		return r.own()
	}
	return r
}

// tryUsers also checks the row itself, so that two brokers cannot agree on letting everyone in.
func tryUsers(v visit, key kmsg.Key, version int16) {
	v.run = stage(v.run, key)
	req, rights := guards[key].request(v.run), rightsAt(key, version)
	v.pin(key, version)
	beforeLogin := key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate
	if reply := v.as(unauthenticated, "unauthenticated", req); reply != nil && !beforeLogin {
		panic("it was served without a login")
	}
	listsOnly := key == kmsg.ListGroups || key == kmsg.ListTransactions
	for _, user := range slices.Compact(append([]string{holderOf()}, shortOf(rights)...)) {
		if reply := v.as(user, user, req); len(rights) > 0 && !listsOnly && !cannotSayNo(key, version) && (reply == nil || !isDenial(reply)) {
			panic(user + " was not denied")
		}
	}
	if reply := v.as(holderOf(rights...), "authorized", req); len(rights) > 0 && (reply == nil || isDenial(reply)) {
		panic("the authorized user was denied")
	}
}

// cannotSayNo picks out the one reply that has no place for an error.
func cannotSayNo(key kmsg.Key, version int16) bool { return key == kmsg.DescribeLogDirs && version < 3 }
