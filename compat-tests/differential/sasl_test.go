package differential

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These clusters' listeners have no SASL. The authentication suite runs whole exchanges, against either broker.

func saslHandshakeCase(r *run, _ int16) {
	ask(r, "without SASL", &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	ask(r, "again", &kmsg.SASLHandshakeRequest{Mechanism: "nonsense"})
}

func saslAuthenticateCase(r *run, _ int16) {
	ask(r, "without a handshake", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00a\x00b")})
}

func scramCredentialsCase(r *run, _ int16) {
	type (
		upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
		deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	)
	a, b, c := r.name("a"), r.name("b"), r.name("c")
	set := func(user string, mechanism int8, iterations int32) upsertion {
		return upsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{7}, 32)}
	}
	describe := func(label string, users ...string) {
		req := new(kmsg.DescribeUserSCRAMCredentialsRequest)
		for _, user := range users {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
		}
		ask(r.own(), label, req)
	}
	alter := func(label string, deletions []deletion, upsertions ...upsertion) {
		ask(r, label, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
		r.barrier()
		describe("after "+label, a, b, c)
	}
	alter("nothing", nil)
	alter("two users", nil, set(a, 1, 4096), set(b, 2, 16384))
	alter("a second mechanism, and new iterations", nil, set(a, 2, 5000), set(b, 2, 8192))
	describe("twice", a, a, b)
	describe("all")
	alter("bad ones", nil, set(a, 1, 4095), set(b, 1, 16385), set(c, 3, 4096), set("", 1, 4096))
	alter("one user twice", nil, set(c, 1, 4096), set(c, 2, 4096))
	alter("deleted and set", []deletion{{Name: a, Mechanism: 1}}, set(a, 2, 4096))
	alter("bad deletions", []deletion{{Name: a}, {Name: b, Mechanism: 1}, {Name: c, Mechanism: 1}, {Mechanism: 1}})
	alter("deletions", []deletion{{Name: a, Mechanism: 1}, {Name: b, Mechanism: 2}})
}
