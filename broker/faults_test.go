package broker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weirmq/weir/replication"
)

func TestFaultyHandlerIsLoggedAndClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	n := newNode(t, nil)
	core, logs := observer.New(zap.WarnLevel)
	n.logger = zap.New(core)
	check(t, n.start())
	other := n.connect()
	for text, handle := range map[string]func(*call, kmsg.Request) kmsg.Response{
		"a bug": func(*call, kmsg.Request) kmsg.Response { panic("a bug") },
		"too long": func(*call, kmsg.Request) kmsg.Response {
			return &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{Host: strings.Repeat("x", 1<<16)}}}
		},
	} {
		n.conns.mu.Lock() // Each new connection takes it before it reads the table.
		n.apis[kmsg.Metadata].handle = handle
		n.conns.mu.Unlock()
		n.connect().expectClosedBy(frameOf(&kmsg.MetadataRequest{}))
		check(t, other.exchange(frameOf(&kmsg.ApiVersionsRequest{})))
		eventually(t, "the log says "+text, func() bool {
			return logs.Filter(func(e observer.LoggedEntry) bool { return strings.Contains(fmt.Sprint(e.ContextMap()), text) }).Len() == 1
		})
	}
}

func TestPanicInsideSharedStateIsNotSurvived(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the panic was contained")
		}
	}()
	var err error
	defer (&Node{log: zap.NewNop()}).containPanic(&err)
	new(replication.Manager).Stalled() // It has no store.
}
