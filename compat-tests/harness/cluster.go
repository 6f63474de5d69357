package harness

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Options describe a cluster. The zero value is one combined node of the broker under test.
type Options struct {
	Broker   Broker
	Nodes    int           // this many nodes with the usual roles, unless Layout is set
	Layout   []NodeOptions // one entry for each node; IDs count from 1
	Props    Props         // for every node
	Env      []string      // for every node
	LogDirs  int           // log directories on each node
	Etcd     *Etcd         // keeps weir's metadata there instead of in the nodes
	Dir      string        // where the cluster's temporary folder goes
	JVMFlags []string      // for Kafka; nil means quick to start
	NoStart  bool          // the caller starts the nodes
	Place    func(*Node)   // may move a node's addresses and directories before its settings are made
}

// Cluster is a set of nodes on loopback ports, or just the address of someone else's cluster.
type Cluster struct {
	Broker   Broker
	Nodes    []*Node // Nodes[i] has ID i+1; empty for someone else's cluster
	options  Options
	external string
	dir      string
	voters   []string
	kafkaID  string
}

// Launch starts a cluster and waits until every broker knows the others. The caller closes it.
func Launch(options Options) (*Cluster, error) {
	c := &Cluster{Broker: cmp.Or(options.Broker, Target()), options: options}
	if c.Broker != Weir && c.Broker != Kafka {
		return nil, fmt.Errorf("cannot start a broker called %q: choose weir or kafka", c.Broker)
	}
	// The fixed start keeps the ID from beginning with a dash, which would read as a flag.
	c.kafkaID = base64.RawURLEncoding.EncodeToString([]byte("id" + rand.Text()[:14]))
	var err error
	if c.dir, err = os.MkdirTemp(options.Dir, "weir-compat-"); err != nil {
		return nil, err
	}
	if err = c.layOut(); err == nil && !options.NoStart {
		err = c.Start()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) layOut() error {
	layout := slices.Clone(c.options.Layout)
	if layout == nil {
		layout = make([]NodeOptions, max(c.options.Nodes, 1))
	}
	brokers := 0
	for i := range layout {
		n, err := c.newNode()
		if err != nil {
			return err
		}
		layout[i].Roles = cmp.Or(layout[i].Roles, Combined)
		if layout[i].Roles != BrokerOnly {
			c.voters = append(c.voters, fmt.Sprintf("%d@%s", n.ID, n.ControllerAddr))
		}
		if layout[i].Roles != ControllerOnly {
			brokers++
		}
	}
	for i, n := range c.Nodes {
		c.configure(n, layout[i], brokers)
	}
	return nil
}

func (c *Cluster) newNode() (*Node, error) {
	n := &Node{ID: int32(len(c.Nodes) + 1), cluster: c}
	n.Dir = filepath.Join(c.dir, fmt.Sprint("node", n.ID))
	for i := range max(c.options.LogDirs, 1) {
		n.LogDirs = append(n.LogDirs, filepath.Join(n.Dir, fmt.Sprint("data", i)))
	}
	var clientErr, controllerErr error
	n.Addr, clientErr = FreeAddr()
	n.ControllerAddr, controllerErr = FreeAddr()
	if c.options.Place != nil {
		c.options.Place(n)
	}
	c.Nodes = append(c.Nodes, n)
	return n, errors.Join(clientErr, controllerErr, os.Mkdir(n.Dir, 0o755))
}

// configure gives a node settings that mean the same to weir and to Kafka.
func (c *Cluster) configure(n *Node, own NodeOptions, brokers int) {
	client, controller := "PLAINTEXT://"+n.Addr, "CONTROLLER://"+n.ControllerAddr
	replicas, inSync := strconv.Itoa(min(brokers, 3)), "1"
	if brokers >= 3 {
		inSync = "2"
	}
	n.Props = Props{
		"node.id":                                  fmt.Sprint(n.ID),
		"process.roles":                            own.Roles,
		"broker.rack":                              own.Rack,
		"log.dirs":                                 strings.Join(n.LogDirs, ","),
		"listeners":                                client + "," + controller,
		"advertised.listeners":                     client,
		"controller.listener.names":                "CONTROLLER",
		"controller.quorum.voters":                 strings.Join(c.voters, ","),
		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            inSync,
		"group.initial.rebalance.delay.ms":         "0",
	}
	if c.Broker == Kafka {
		n.Props["share.coordinator.state.topic.replication.factor"], n.Props["share.coordinator.state.topic.min.isr"] = replicas, inSync
	}
	switch {
	case c.options.Etcd != nil:
		maps.Copy(n.Props, Props{
			"etcd.endpoints": c.options.Etcd.Endpoint, "controller.quorum.voters": "",
		})
	case own.Roles == BrokerOnly:
		n.Props["listeners"] = client
	case own.Roles == ControllerOnly:
		maps.Copy(n.Props, Props{"listeners": controller, "advertised.listeners": ""})
	}
	maps.Copy(n.Props, c.options.Props)
	maps.Copy(n.Props, own.Props)
	n.Env = slices.Concat(c.options.Env, own.Env)
}

// NewNode adds a node that is not yet started. It is a plain broker unless told otherwise.
func (c *Cluster) NewNode(own NodeOptions) (*Node, error) {
	brokers := len(c.Brokers())
	n, err := c.newNode()
	if err != nil {
		return nil, err
	}
	if c.options.Etcd != nil {
		own.Roles = cmp.Or(own.Roles, Combined)
	}
	own.Roles = cmp.Or(own.Roles, BrokerOnly)
	c.configure(n, own, brokers)
	return n, nil
}

// AddNode adds a node and starts it.
func (c *Cluster) AddNode(own NodeOptions) (*Node, error) {
	n, err := c.NewNode(own)
	if err != nil {
		return nil, err
	}
	return n, c.Start(n)
}

// Start runs the given nodes together, or all stopped nodes if none is given, and waits until each
// of them knows every running broker.
func (c *Cluster) Start(nodes ...*Node) error {
	if len(nodes) == 0 {
		nodes = slices.DeleteFunc(slices.Clone(c.Nodes), (*Node).alive)
	}
	for _, n := range nodes {
		if err := n.Spawn(); err != nil {
			return err
		}
	}
	running := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.alive() })
	for _, n := range nodes {
		if err := n.waitToList(running); err != nil {
			return err
		}
	}
	return nil
}

// Node returns the node with an ID.
func (c *Cluster) Node(id int32) *Node { return c.Nodes[id-1] }

// Brokers returns the nodes that serve clients, running or not.
func (c *Cluster) Brokers() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.isBroker() })
}

// Addrs returns the address of every broker.
func (c *Cluster) Addrs() []string {
	if c.external != "" {
		return strings.Split(c.external, ",")
	}
	var addrs []string
	for _, n := range c.Brokers() {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// Bootstrap is the value for bootstrap.servers.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addrs(), ",") }

// Logs returns the end of each node's output.
func (c *Cluster) Logs() string {
	var logs strings.Builder
	for _, n := range c.Nodes {
		fmt.Fprintf(&logs, "--- %s node %d (%s)\n%s\n", c.Broker, n.ID, n.Addr, tail(n.Log()))
	}
	return logs.String()
}

// Kill sends SIGKILL to every node before waiting for any.
func (c *Cluster) Kill() error {
	var err error
	running := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.alive() })
	for _, n := range running {
		err = errors.Join(err, n.Signal(os.Kill))
	}
	for _, n := range running {
		err = errors.Join(err, n.Kill())
	}
	return err
}

// Close kills the nodes and deletes their data. It fails if a node ever crashed, which clients
// that retry could have hidden.
func (c *Cluster) Close() error { return errors.Join(c.Kill(), c.Crashes(), os.RemoveAll(c.dir)) }

// crashReport matches the start of what Go's runtime prints for a panic, a fatal error or a race.
var crashReport = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

// Crashes returns the panics, fatal errors and races in the nodes' logs.
func (c *Cluster) Crashes() (err error) {
	for _, n := range c.Nodes {
		log := n.Log()
		if at := crashReport.FindStringIndex(log); at != nil {
			err = errors.Join(err, fmt.Errorf("node %d crashed:\n%.6000s", n.ID, log[at[0]:]))
		}
	}
	return err
}
