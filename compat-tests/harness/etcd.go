package harness

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Etcd is a one-member etcd, run from the etcd on the PATH. Kill, Freeze and Thaw come from Process.
type Etcd struct {
	*Process
	Endpoint string // a URL, for etcd.endpoints
	args     []string
}

// launchEtcd starts an etcd that keeps its data in dir. Extra flags override the usual ones.
func launchEtcd(dir string, flags ...string) (*Etcd, error) {
	client, clientErr := FreeAddr()
	peer, peerErr := FreeAddr()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return nil, err
	}
	client, peer = "http://"+client, "http://"+peer
	e := &Etcd{Endpoint: client, args: slices.Concat([]string{
		"--data-dir", dir, "--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}, flags)}
	return e, e.Start()
}

// StartEtcd starts an etcd that lasts as long as the test.
func StartEtcd(t testing.TB, flags ...string) *Etcd {
	t.Helper()
	e, err := launchEtcd(t.TempDir(), flags...)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, e.Kill())
		if t.Failed() {
			t.Log(e.report())
		}
	})
	return e
}

// Start runs a stopped etcd again and waits until it is healthy.
func (e *Etcd) Start() error {
	process, err := Spawn(exec.Command("etcd", e.args...))
	if err != nil {
		return err
	}
	e.Process = process
	if err := Poll(Patience, e.healthy); err != nil {
		return errors.Join(fmt.Errorf("%w\n%s", err, e.report()), e.Kill())
	}
	return nil
}

func (e *Etcd) healthy() error {
	if !e.Running() {
		return fmt.Errorf("%w: etcd exited", errGiveUp)
	}
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get(e.Endpoint + "/health")
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("etcd answered %s", reply.Status)
	}
	return errors.Join(err, reply.Body.Close())
}

// EtcdLeaderRow captures the leader's node ID in the output of `weir cluster members list`.
var EtcdLeaderRow = regexp.MustCompile(`(?m)^(\d+) +leader`)
