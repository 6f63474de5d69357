package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// readTopology settles the node's ID, roles, voters and listeners.
// It refuses any mix under which nodes meant as one cluster could each start their own.
func (b *Broker) readTopology(host machine) error {
	v := b.view()
	v.fill(&b.Etcd)
	var err error
	if b.Voters, err = parseVoters(v); err != nil {
		return err
	}
	if len(b.Voters) > 0 && len(b.Etcd.Endpoints) > 0 {
		return errors.New("etcd.endpoints and a controller quorum are both set; keep etcd.endpoints for an external etcd, or the quorum for the embedded one")
	}
	if err := b.readNodeID(); err != nil {
		return err
	}
	if err := b.readRoles(); err != nil {
		return err
	}
	return b.readListeners(host)
}

// Alone reports whether this is a lone node, whose etcd nothing outside its process can reach.
func (b *Broker) Alone() bool { return len(b.Voters) == 0 && len(b.Etcd.Endpoints) == 0 }

// VoterAddresses returns the host:port of each voter.
func (b *Broker) VoterAddresses() (addresses []string) {
	for _, v := range b.Voters {
		addresses = append(addresses, v.Address())
	}
	return addresses
}

func (b *Broker) readNodeID() error {
	static := b.values.static
	if static["broker.id"] == "-1" { // Kafka's way to leave it unset
		delete(static, "broker.id")
	}
	nodeID, brokerID := static["node.id"], static["broker.id"]
	switch {
	case nodeID != "" && brokerID != "" && nodeID != brokerID:
		return fmt.Errorf("node.id=%s and broker.id=%s differ; remove broker.id", nodeID, brokerID)
	case nodeID == "" && brokerID == "" && !b.Alone():
		return errors.New("node.id is not set; give each node of the cluster its own")
	case nodeID == "" && brokerID == "":
		b.values.derived["node.id"] = "1"
	}
	b.NodeID = int32(wholeNumber(b.view().get("node.id")))
	b.values.derived["broker.id"] = b.view().get("node.id")
	return nil
}

func (b *Broker) readRoles() error {
	v := b.view()
	votersHaveIDs := len(b.Voters) > 0 && b.Voters[0].ID >= 0
	isVoter := b.ownVoter() != nil
	b.values.derived["process.roles"] = "broker"
	if isVoter || len(b.Voters) == 0 {
		b.values.derived["process.roles"] = "broker,controller"
	}
	roles := splitList(v.get("process.roles"))
	b.IsBroker, b.IsController = slices.Contains(roles, "broker"), slices.Contains(roles, "controller")
	switch {
	case len(roles) == 0 || len(b.Voters) > 0 && !votersHaveIDs && !v.isSet("process.roles"):
		return errors.New("process.roles names no role; set it to broker, controller or broker,controller")
	case b.Alone() && b.IsBroker != b.IsController:
		return fmt.Errorf("process.roles=%s needs other nodes; %s", roles[0], nameTheCluster)
	case b.Alone() && v.isSet("cluster.expected.size") && v.get("cluster.expected.size") != "1":
		return fmt.Errorf("cluster.expected.size=%s needs other nodes; %s", v.get("cluster.expected.size"), nameTheCluster)
	case votersHaveIDs && b.IsController && !isVoter:
		return fmt.Errorf("node %d has the controller role but is not in controller.quorum.voters; add it there or set process.roles=broker", b.NodeID)
	case isVoter && !b.IsController:
		return fmt.Errorf("node %d is in controller.quorum.voters but lacks the controller role; add it to process.roles or use another node.id", b.NodeID)
	}
	return nil
}

const nameTheCluster = "set controller.quorum.voters or etcd.endpoints"

func (b *Broker) ownVoter() *Voter {
	if i := slices.IndexFunc(b.Voters, func(voter Voter) bool { return voter.ID == b.NodeID }); i >= 0 {
		return &b.Voters[i]
	}
	return nil
}

func parseVoters(v view) ([]Voter, error) {
	name, form := "controller.quorum.voters", "id@host:port"
	withIDs := v.get(name) != ""
	if !withIDs {
		name, form = "controller.quorum.bootstrap.servers", "host:port"
	}
	var voters []Voter
	for _, item := range splitList(v.get(name)) {
		voter, ok := parseVoter(item, withIDs)
		if !ok {
			return nil, fmt.Errorf("%s: %q must have the form %s", name, item, form)
		}
		if slices.ContainsFunc(voters, func(other Voter) bool { return withIDs && other.ID == voter.ID || other.Address() == voter.Address() }) {
			return nil, fmt.Errorf("%s: %q repeats an ID or address; list each voter once", name, item)
		}
		voters = append(voters, voter)
	}
	return voters, nil
}

func parseVoter(item string, withID bool) (Voter, bool) {
	voter := Voter{ID: -1}
	if withID {
		prefix, address, _ := strings.Cut(item, "@")
		id, err := strconv.ParseUint(prefix, 10, 31)
		if err != nil {
			return Voter{}, false
		}
		voter.ID, item = int32(id), address
	}
	if _, address, named := strings.Cut(item, "://"); named { // Kafka allows a listener name here and ignores it
		item = address
	}
	var ok bool
	voter.Host, voter.Port, ok = parseAddress(item)
	return voter, ok && voter.Host != "" && voter.Port != 0
}
