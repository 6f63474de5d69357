package weirtest

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/config"
)

const maxNodes = 9

// Option changes the cluster that Start or Launch makes.
type Option func(*plan)

// Nodes sets the size of the cluster, from 1, the default, to 9.
func Nodes(count int) Option { return func(p *plan) { p.nodes = count } }

// Set gives every node a setting, under its name in server.properties. Addresses, directories and
// node IDs cannot be set.
func Set(name, value string) Option { return func(p *plan) { p.settings[name] = value } }

// Topic creates a topic with the default replication factor.
func Topic(name string, partitions int32) Option {
	return func(p *plan) { p.topics = append(p.topics, topic{name, partitions}) }
}

// Log sends the nodes' log to w as it is written.
func Log(w io.Writer) Option { return func(p *plan) { p.logs = append(p.logs, w) } }

type plan struct {
	nodes    int
	settings map[string]string
	topics   []topic
	logs     []io.Writer
}

type topic struct {
	name       string
	partitions int32
}

// managed settings place a node. A test that set one could reach outside its own cluster.
var managed = []string{
	"node.id", "broker.id", "process.roles", "listeners", "advertised.listeners", "log.dir", "log.dirs", "metadata.log.dir",
	"controller.quorum.voters", "controller.quorum.bootstrap.servers", "etcd.endpoints",
}

func newPlan(options []Option) (*plan, error) {
	p := &plan{nodes: 1, settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0",
		"log.tail.cache.bytes":             strconv.Itoa(16 << 20),
		"console.address":                  "none",
		"metrics.address":                  "none",
	}}
	for _, apply := range options {
		apply(p)
	}
	if p.nodes < 1 || p.nodes > maxNodes {
		return nil, fmt.Errorf("a cluster has 1 to %d nodes, not %d", maxNodes, p.nodes)
	}
	if i := slices.IndexFunc(managed, func(name string) bool { _, set := p.settings[name]; return set }); i >= 0 {
		return nil, fmt.Errorf("%s cannot be set: weirtest chooses it", managed[i])
	}
	return p, nil
}

func (p *plan) configure(dir string, free *ports) ([]*config.Broker, error) {
	var listeners, voters []string
	for i := range p.nodes {
		address, err := free.reserve()
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, "PLAINTEXT://"+address)
		if p.nodes == 1 {
			break // a lone node's etcd needs no port
		}
		if address, err = free.reserve(); err != nil {
			return nil, err
		}
		listeners[i] += ",CONTROLLER://" + address
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, address))
	}
	configs := make([]*config.Broker, p.nodes)
	for i := range configs {
		id, settings := strconv.Itoa(i+1), maps.Clone(p.settings)
		settings["node.id"], settings["log.dirs"] = id, filepath.Join(dir, id)
		settings["listeners"], settings["controller.quorum.voters"] = listeners[i], strings.Join(voters, ",")
		var err error
		if configs[i], err = config.FromMap(settings); err != nil {
			return nil, err
		}
	}
	return configs, nil
}
