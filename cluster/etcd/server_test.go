package etcd

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap/zaptest"
)

// Past 100 entries, replaying the log also compacts it, which races with the first campaign.
func TestLoneMemberRestartsOverALogThatReplayCompacts(t *testing.T) {
	options := ServerOptions{Dir: t.TempDir(), Logger: zaptest.NewLogger(t)}
	const keys = 110
	for restart := range 25 {
		server := must(Start(options))
		<-server.Ready()
		if restart == 0 {
			store := server.Store()
			for key := range keys {
				must(store.Commit(t.Context(), put(fmt.Sprint(key), "v")))
			}
			store.Close()
		}
		if applied := server.etcd.AppliedIndex(); applied < keys {
			t.Errorf("ready with only %d entries applied", applied)
		}
		if err := server.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnUnreadableDatabaseIsAnErrorThatNamesItsDirectory(t *testing.T) {
	options := ServerOptions{Dir: t.TempDir(), Logger: zaptest.NewLogger(t)}
	server := must(Start(options))
	<-server.Ready()
	if err := errors.Join(server.Close(), os.WriteFile(datadir.ToBackendFileName(options.Dir), make([]byte, 1<<20), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := Start(options); !strings.Contains(fmt.Sprint(err), options.Dir+": the metadata cannot be read") {
		t.Fatalf("starting gave %v", err)
	}
}
