package harness

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Values of process.roles.
const (
	Combined       = "broker,controller"
	BrokerOnly     = "broker"
	ControllerOnly = "controller"
)

// Props are broker settings. An empty value removes a setting that the harness would have written.
type Props map[string]string

// FileContent is the text of a properties file, in the order of the keys and without empty values.
func (p Props) FileContent() string {
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if p[key] != "" {
			fmt.Fprintf(&file, "%s=%s\n", key, p[key])
		}
	}
	return file.String()
}

// NodeOptions are the settings of one node. The zero value is a combined node.
type NodeOptions struct {
	Roles string
	Rack  string
	Props Props
	Env   []string // NAME=value
}

// Node is one broker process. Stop, Kill, Freeze, Thaw, PID and Running come from Process, which is
// nil until the first start. Props and Env may be changed between starts.
type Node struct {
	*Process
	ID             int32
	Addr           string // the client listener
	ControllerAddr string
	Dir            string // holds server.properties, server.log and the data
	LogDirs        []string
	Props          Props
	Env            []string
	Command        []string // if set, stands for the weir binary: another build, or one behind a wrapper
	Wrapper        []string // if set, a command that is given either broker's command line, and becomes that process
	cluster        *Cluster
}

// isBroker reports whether the node serves clients.
func (n *Node) isBroker() bool { return n.Props["process.roles"] != ControllerOnly }

// PropertiesFile is the file that Prepare writes.
func (n *Node) PropertiesFile() string { return filepath.Join(n.Dir, "server.properties") }

// FirstSegment is where the first log directory keeps a topic's partition 0 from offset 0 on.
func (n *Node) FirstSegment(topic string) string {
	return filepath.Join(n.LogDirs[0], topic+"-0", "00000000000000000000.log")
}

// Segments lists the segment files of a topic's partition 0 in the first log directory.
func (n *Node) Segments(t testing.TB, topic string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(n.LogDirs[0], topic+"-0", "*.log"))
	require.NoError(t, err)
	return files
}

// Log is everything the node has printed, over all its runs.
func (n *Node) Log() string {
	content, err := os.ReadFile(n.logFile())
	if err != nil {
		return err.Error()
	}
	return string(content)
}

func (n *Node) logFile() string { return filepath.Join(n.Dir, "server.log") }

// Start runs the node and waits until it serves.
func (n *Node) Start() error {
	if err := n.Spawn(); err != nil {
		return err
	}
	return n.WaitReady()
}

// Restart stops the node cleanly and starts it again.
func (n *Node) Restart() error {
	if err := n.Stop(); err != nil {
		return fmt.Errorf("stopping node %d: %w", n.ID, err)
	}
	return n.Start()
}

// Wipe deletes the data of a stopped node, as if its disks were replaced.
func (n *Node) Wipe() error {
	if n.alive() {
		return fmt.Errorf("node %d is still running", n.ID)
	}
	var err error
	for _, dir := range n.LogDirs {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

// Prepare writes the properties file and, for Kafka, formats new storage. Spawn calls it; a caller
// that times start-up calls it beforehand.
func (n *Node) Prepare() error {
	if err := os.WriteFile(n.PropertiesFile(), []byte(n.Props.FileContent()), 0o600); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(n.LogDirs[0], "meta.properties")); err == nil || n.cluster.Broker != Kafka {
		return nil
	}
	_, err := Output(Tool("kafka-storage", "format", "--ignore-formatted", "-t", n.cluster.kafkaID, "-c", n.PropertiesFile()))
	return err
}

// Spawn runs the node without waiting for it, as nodes that need each other for a quorum must be.
func (n *Node) Spawn() error {
	if n.alive() {
		return fmt.Errorf("node %d is already running", n.ID)
	}
	if err := n.Prepare(); err != nil {
		return err
	}
	log, err := os.OpenFile(n.logFile(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	cmd := n.command()
	if n.Wrapper != nil && cmd.Err == nil {
		cmd = behind(n.Wrapper, cmd, cmd.Args)
	}
	cmd.Env = append(cmd.Environ(), n.Env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.Dir, log, log
	process, err := Spawn(cmd)
	if err == nil {
		n.Process = process
	}
	return errors.Join(err, log.Close())
}

func (n *Node) command() *exec.Cmd {
	if n.cluster.Broker == Kafka {
		return ToolWith(n.cluster.options.JVMFlags, "kafka-server-start", n.PropertiesFile())
	}
	cmd := WeirCommand("server", n.PropertiesFile())
	if n.Command == nil {
		return cmd
	}
	return behind(n.Command, cmd, cmd.Args[1:])
}

// behind returns a command of prefix and then args, with cmd's environment.
func behind(prefix []string, cmd *exec.Cmd, args []string) *exec.Cmd {
	other := exec.Command(prefix[0], slices.Concat(prefix[1:], args)...)
	other.Env = cmd.Env
	return other
}

// WaitReady waits until a broker lists itself in Metadata, or a controller accepts connections.
func (n *Node) WaitReady() error { return n.waitToList([]*Node{n}) }

func (n *Node) waitToList(peers []*Node) error {
	err := Poll(Patience, func() error {
		if !n.alive() {
			return fmt.Errorf("%w: it exited", errGiveUp)
		}
		if n.isBroker() {
			return n.lists(peers)
		}
		conn, err := net.DialTimeout("tcp", n.ControllerAddr, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("node %d did not become ready: %w\n%s", n.ID, err, tail(n.Log()))
	}
	return nil
}

func (n *Node) lists(peers []*Node) error {
	reply, err := Ask(n.Addr, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return err
	}
	brokers := reply.(*kmsg.MetadataResponse).Brokers
	for _, peer := range peers {
		if peer.isBroker() && !slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == peer.ID }) {
			return fmt.Errorf("broker %d is not in its metadata", peer.ID)
		}
	}
	return nil
}

func (n *Node) alive() bool { return n.Process != nil && n.Running() }
