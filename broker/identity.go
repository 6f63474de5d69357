package broker

import "github.com/weirmq/weir/security"

// identity is what a connection has proved. It is settled before the first request other than
// ApiVersions and the SASL exchange, and never changes afterwards.
type identity struct {
	user security.Principal
	// provedNode is set for a peer that holds cluster.secret, and for the node's calls to itself.
	provedNode bool
	// openToNodes is set where a cluster without a secret cannot tell its nodes from clients.
	openToNodes bool
}

var nodeIdentity = identity{user: security.Principal{Type: "Node", Name: "weir"}, provedNode: true}

func (i *identity) principal() security.Principal { return i.user }

// fromNode reports whether the caller is known to be a node, which no ACL or quota binds.
func (i *identity) fromNode() bool { return i.provedNode }

// mayActAsNode reports whether the caller may follow a leader and write markers without an ACL.
func (i *identity) mayActAsNode() bool { return i.provedNode || i.openToNodes }
