package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/weirtest"
)

func runLine(args ...string) (status int, output string) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(""))
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(root), out.String()
}

func TestAnEmptyChoiceDoesNotMeanEverything(t *testing.T) {
	server := " -b " + weirtest.Start(t).Bootstrap()
	for line, complaint := range map[string]string{
		"group reset billing --to end --yes --topic=" + server:              "--topic is empty",
		"acl add --allow shop --producer --topic orders --host=" + server:   "--host is empty",
		"acl remove --allow shop --yes --operation=" + server:               "--operation is empty",
		"acl remove --yes --cluster=false" + server:                         "chooses nothing",
		"log salvage --yes --partition= --override log.dirs=" + t.TempDir(): "--partition is empty",
	} {
		if status, output := runLine(strings.Fields(line)...); status != exitUsage || !strings.Contains(output, complaint) {
			t.Errorf("%s: status %d, %s", line, status, output)
		}
	}
}

func TestAnUnconfirmedDrainIsTakenBack(t *testing.T) {
	server := weirtest.Start(t, weirtest.Topic("orders", 1), weirtest.Set("balancer.partitions", "none")).Bootstrap()
	if status, output := runLine("cluster", "drain", "1", "--unpin", "-b", server); status != exitUsage || !strings.Contains(output, "add --yes") {
		t.Fatalf("status %d, %s", status, output)
	}

	cl, err := kgo.NewClient(kgo.SeedBrokers(server))
	if err != nil {
		t.Fatal(err)
	}
	defer cl.Close()
	if broker, err := inspect.BalanceOf(t.Context(), cl, 1); err != nil || broker.Drained {
		t.Errorf("drained: %t, %v", broker.Drained, err)
	}
}
