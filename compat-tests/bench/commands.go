package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	commandLimitMillis  = 100
	weirtestLimitMillis = 300
	streamLines         = 1_000_000
)

var wallMillis = costOf("milliseconds")

// timedCommand is one of weir's commands, and the script of Kafka's that does the same, if there is one.
// In each, # is the number of the run.
type timedCommand struct{ weir, script string }

// timedCommands run in this order, in which each finds what it needs.
var timedCommands = []timedCommand{
	{"topic create w# -p 3", "kafka-topics --create --topic k# --partitions 3"},
	{"topic list", "kafka-topics --list"},
	{"topic describe orders", "kafka-topics --describe --topic orders"},
	{"topic alter w# -c segment.ms=3600000", "kafka-configs --alter --topic k# --add-config segment.ms=3600000"},
	{"topic delete w# --yes", "kafka-topics --delete --topic k#"},
	{"produce orders", "kafka-console-producer --topic orders"},
	{"consume orders -n 1", "kafka-console-consumer --topic orders --from-beginning --max-messages 1"},
	{"consume orders -n 1 -g w#", ""},
	{"group list", "kafka-consumer-groups --list"},
	{"group describe billing", "kafka-consumer-groups --describe --group billing"},
	{"group lag", ""},
	{"group reset billing --to start --yes", "kafka-consumer-groups --reset-offsets --group billing --all-topics --to-earliest --execute"},
	{"acl add --allow w# --producer --topic orders", "kafka-acls --add --allow-principal User:k# --operation Write --topic orders"},
	{"acl list", "kafka-acls --list"},
	{"user set w#", ""},
	{"user list", "kafka-configs --describe --entity-type users"},
	{"cluster describe", "kafka-cluster list-endpoints"},
	{"cluster health", ""},
	{"cluster explain", ""},
	{"cluster members list", ""},
}

// commands times whole processes, from start to exit, all against one cluster of three weir nodes.
func (b *bench) commands() (err error) {
	c, err := harness.Launch(harness.Options{Broker: harness.Weir, Nodes: 3, Dir: b.dir, Props: harness.Props{
		"authorizer.class.name": harness.StandardAuthorizer, "super.users": "User:ANONYMOUS",
		"group.initial.rebalance.delay.ms": "0",
	}})
	if err != nil {
		return err
	}
	if err := b.fleet.retireAll(); err != nil {
		return errors.Join(err, c.Close())
	}
	b.fleet.mu.Lock()
	b.fleet.running = append(b.fleet.running, &contender{Cluster: c, name: weirName})
	b.fleet.mu.Unlock()
	t := &commandTimer{bench: b, servers: c.Bootstrap(), dir: c.Nodes[0].Dir}
	for _, line := range []string{"topic create orders -p 6", "produce orders", "group reset billing -t orders --to end --yes"} {
		t.time(1, t.weir(line))
	}
	t.quickCommands()
	t.streams()
	if err := errors.Join(t.err, b.fleet.retireAll()); err != nil {
		return err
	}
	return b.weirtestStart()
}

// commandTimer does nothing more after its first failure.
type commandTimer struct {
	*bench
	servers, dir string
	err          error
}

type commandMaker func(run int) *exec.Cmd

func (t *commandTimer) maker(line, serverFlag string, program func(words ...string) *exec.Cmd) commandMaker {
	return func(run int) *exec.Cmd {
		words := strings.Fields(strings.ReplaceAll(line, "#", strconv.Itoa(run)))
		return harness.WithInput(program(append(words, serverFlag, t.servers)...), "one line\n")
	}
}

func (t *commandTimer) weir(line string) commandMaker {
	return t.maker(line, "-b", harness.WeirCommand)
}
func (t *commandTimer) kcat(line string) commandMaker { return t.maker(line, "-b", harness.Kcat) }

func (t *commandTimer) script(line string) commandMaker {
	return t.maker(line, "--bootstrap-server", func(words ...string) *exec.Cmd { return harness.Tool(words[0], words[1:]...) })
}

func (t *commandTimer) time(runs int, command commandMaker) (millis spread) {
	for run := 0; run < runs && t.err == nil; run++ {
		cmd := command(run)
		started := time.Now()
		_, t.err = harness.Output(cmd)
		millis = append(millis, time.Since(started).Seconds()*1000)
	}
	slices.Sort(millis)
	return millis
}

func (t *commandTimer) add(title string, goal target, ours, theirs spread) {
	if t.err == nil {
		t.report(row{title: title, unit: wallMillis, weir: ours, kafka: theirs, target: goal})
	}
}

func (t *commandTimer) quickCommands() {
	quick := under(commandLimitMillis)
	for _, line := range []string{"version", "config check"} {
		t.add("`"+line+"`", quick, t.time(t.runs, func(int) *exec.Cmd { return harness.WeirCommand(strings.Fields(line)...) }), nil)
	}
	for _, c := range timedCommands {
		ours, theirs := t.time(t.runs, t.weir(c.weir)), spread(nil)
		if c.script != "" && t.oneOfKafkas() {
			theirs = t.time(1, t.script(c.script))
		}
		t.add("`"+strings.ReplaceAll(c.weir, "w#", "NAME")+"`", quick, ours, theirs)
	}
	for _, pair := range [][2]string{{"topic list", "-L"}, {"produce orders", "-P -t orders"}, {"consume orders -e", "-C -e -t orders"}} {
		t.add("`"+pair[0]+"`, beside kcat", quick, t.time(t.runs, t.weir(pair[0])), t.time(t.runs, t.kcat(pair[1])))
	}
}

func (t *commandTimer) oneOfKafkas() bool { return slices.Contains(t.brokers, t.oneKafka()) }

// streams copies a file into a topic and out again, and checks the copy.
func (t *commandTimer) streams() {
	var lines bytes.Buffer
	for n := range streamLines {
		fmt.Fprintf(&lines, "%099d\n", n)
	}
	input, output := filepath.Join(t.dir, "input"), filepath.Join(t.dir, "output")
	t.err = cmp.Or(t.err, os.WriteFile(input, lines.Bytes(), 0o600))
	var files []*os.File
	open := func(path string, flag int) *os.File {
		file, err := os.OpenFile(path, flag, 0o600)
		t.err, files = cmp.Or(t.err, err), append(files, file)
		return file
	}
	writing := func(command commandMaker) spread {
		return t.time(t.runs, func(run int) *exec.Cmd {
			cmd := command(run)
			cmd.Stdin = open(input, os.O_RDONLY)
			return cmd
		})
	}
	reading := func(command commandMaker) spread {
		millis := t.time(t.runs, func(run int) *exec.Cmd {
			cmd := command(run)
			cmd.Stdout = open(output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
			return cmd
		})
		if copied, err := os.ReadFile(output); t.err == nil && !bytes.Equal(copied, lines.Bytes()) {
			t.err = errors.Join(errors.New("what was consumed is not what was produced"), err)
		}
		return millis
	}
	t.time(t.runs, t.weir("topic create ours# theirs#"))
	const title = " of a million lines of 100 B, beside kcat"
	t.add("`produce`"+title, times(1), writing(t.weir("produce ours#")), writing(t.kcat("-P -X enable.idempotence=true -t theirs#")))
	t.add("`consume`"+title, times(1), reading(t.weir("consume ours# -e")), reading(t.kcat("-C -e -t theirs#")))
	for _, file := range files {
		t.err = cmp.Or(t.err, file.Close())
	}
}

var startResult = regexp.MustCompile(`BenchmarkStart/(\d+)\S*\s+\d+\s+(\d+) ns/op`)

// weirtestStart runs that package's own benchmark, since this module never imports weir.
func (b *bench) weirtestStart() error {
	output, err := harness.Output(exec.Command("go", "test", "-C", harness.Path(".."), "./weirtest",
		"-run", "^$", "-bench", "Start", "-benchtime", "1x", "-count", strconv.Itoa(b.runs)))
	if err != nil {
		return err
	}
	for _, nodes := range []int{1, 3} {
		var millis spread
		for _, match := range startResult.FindAllStringSubmatch(output, -1) {
			if nanos, err := strconv.ParseFloat(match[2], 64); err == nil && match[1] == strconv.Itoa(nodes) {
				millis = append(millis, nanos/1e6)
			}
		}
		if slices.Sort(millis); len(millis) == 0 {
			return fmt.Errorf("no result for %s in %q", nodesLabel(nodes), output)
		}
		b.report(row{title: "`weirtest` ready, " + nodesLabel(nodes), unit: wallMillis, weir: millis, target: under(weirtestLimitMillis)})
	}
	return nil
}
