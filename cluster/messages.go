package cluster

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
)

// The kinds of peer message. Their numbers are part of the peer protocol.
const (
	kindController peer.Kind = 1 // the sender's node ID, then the controller package's own bytes
	kindStanding   peer.Kind = 2 // nothing -> standing
	kindAdmit      peer.Kind = 3 // admission -> []etcd.Member
	kindRemove     peer.Kind = 4 // raft ID -> nothing
)

const (
	surveyTimeout = time.Second
	// bulkRequestBytes is the size from which a request leaves the connection that carries heartbeats.
	bulkRequestBytes = 64 << 10
)

func callJSON[Reply any](ctx context.Context, client *peer.Client, address, clusterID string, kind peer.Kind, request any) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = client.Call(ctx, address, clusterID, kind, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}

func handleJSON[Request, Reply any](handle func(context.Context, Request) (Reply, error)) peer.Handler {
	return func(ctx context.Context, body []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		reply, err := handle(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}

// ask returns the standing of one voter.
func ask(ctx context.Context, client *peer.Client, voter config.Voter) answer {
	s, err := askAt(ctx, client, voter.Address())
	if err == nil && voter.ID >= 0 && voter.ID != s.NodeID {
		err = fmt.Errorf("%s is listed as voter %d, but has node.id %d", voter.Address(), voter.ID, s.NodeID)
	}
	return answer{voter: voter, standing: s, err: err}
}

func askAt(ctx context.Context, client *peer.Client, address string) (standing, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	return callJSON[standing](ctx, client, address, "", kindStanding, struct{}{})
}

// inParallel returns f of each input, in order.
func inParallel[In, Out any](inputs []In, f func(In) Out) []Out {
	outputs := make([]Out, len(inputs))
	var running sync.WaitGroup
	for i, input := range inputs {
		running.Go(func() { outputs[i] = f(input) })
	}
	running.Wait()
	return outputs
}

// transport carries the controller package's calls.
type transport struct {
	nodeID      int32
	clusterID   func() string
	small, bulk *peer.Client
}

func (t transport) Call(ctx context.Context, address string, request []byte) ([]byte, error) {
	client := t.small
	if len(request) >= bulkRequestBytes {
		client = t.bulk
	}
	body := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(request)), uint32(t.nodeID))
	return client.Call(ctx, address, t.clusterID(), kindController, append(body, request...))
}

// serveController passes calls to node, and tells it when a caller's connection breaks.
func serveController(node *controller.Node) peer.Handler {
	var watched sync.Map // of connections' contexts
	return func(conn context.Context, body []byte) ([]byte, error) {
		if len(body) < 4 {
			return nil, errors.New("the request names no sender")
		}
		if _, seen := watched.LoadOrStore(conn, true); !seen {
			sender := int32(binary.BigEndian.Uint32(body))
			context.AfterFunc(conn, func() {
				watched.Delete(conn)
				node.Disconnected(sender)
			})
		}
		return node.Handle(conn, body[4:]), nil
	}
}
