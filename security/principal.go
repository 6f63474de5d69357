// Package security decides who a peer is: TLS, SASL, JAAS and the secret that nodes share.
package security

import "strings"

// Principal is who a connection acts as.
type Principal struct{ Type, Name string }

// Anonymous is the principal of a connection that proved nothing.
var Anonymous = User("ANONYMOUS")

// User returns the principal of a user name. Authentication yields no other type.
func User(name string) Principal { return Principal{Type: "User", Name: name} }

// ParsePrincipal reads the form that String writes.
func ParsePrincipal(text string) (p Principal, ok bool) {
	p.Type, p.Name, ok = strings.Cut(text, ":")
	return p, ok
}

func (p Principal) String() string { return p.Type + ":" + p.Name }
