package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
)

const kindTest Kind = 7

// connect returns a client of s, and a function that breaks the connections made so far.
func connect(t *testing.T, s *Server) (client *Client, cut func()) {
	t.Helper()
	var mu sync.Mutex
	var served []net.Conn
	client = NewClient(func(context.Context, string) (net.Conn, error) {
		near, far := net.Pipe()
		mu.Lock()
		defer mu.Unlock()
		served = append(served, far)
		go func() { _ = s.ServeConn(t.Context(), far) }()
		return near, nil
	})
	t.Cleanup(client.Close)
	return client, func() {
		mu.Lock()
		defer mu.Unlock()
		for _, conn := range served {
			_ = conn.Close()
		}
	}
}

func echo(_ context.Context, request []byte) ([]byte, error) { return request, nil }

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	var s Server
	s.Handle(kindTest, "a", echo)
	client, _ := connect(t, &s)
	var calls sync.WaitGroup
	for i := range 100 {
		calls.Go(func() {
			want := fmt.Append(nil, i)
			if got, err := client.Call(t.Context(), "node", "a", kindTest, want); err != nil || !bytes.Equal(got, want) {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		})
	}
	calls.Wait()
}

func TestRefusalsNameTheirCause(t *testing.T) {
	var s Server
	s.Handle(kindTest, "a", echo)
	client, _ := connect(t, &s)
	for want, request := range map[string]frame{
		`cluster "a", not to cluster "b"`: {version: Version, kind: kindTest, clusterID: "b"},
		"version 2 is not supported":      {version: 2, kind: kindTest, clusterID: "a"},
		"kind 9":                          {version: Version, kind: 9, clusterID: "a"},
	} {
		_, err := client.connection("node").roundTrip(t.Context(), request)
		if refused, ok := errors.AsType[*RefusedError](err); !ok || !strings.Contains(refused.Reason, want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestBothSidesNoticeABrokenConnectionAndTheClientRedials(t *testing.T) {
	entered, left := make(chan struct{}), make(chan struct{})
	var s Server
	s.Handle(kindTest, "", func(ctx context.Context, _ []byte) ([]byte, error) {
		close(entered)
		<-ctx.Done()
		close(left)
		return nil, nil
	})
	client, cut := connect(t, &s)
	go func() { <-entered; cut() }()
	if _, err := client.Call(t.Context(), "node", "", kindTest, nil); err == nil {
		t.Fatal("a call survived its connection")
	}
	<-left
	s.Handle(kindTest, "", echo)
	if _, err := client.Call(t.Context(), "node", "", kindTest, nil); err != nil {
		t.Fatal(err)
	}
}

func TestOversizedFrameIsRejectedByItsHeader(t *testing.T) {
	head := []byte{Version, 0, 0, 0, 0, 1, 0, 0xff, 0xff, 0xff, 0xff}
	if _, err := readFrame(bytes.NewReader(head)); err == nil || !strings.Contains(err.Error(), "exceeds the limit") {
		t.Fatalf("got %v", err)
	}
}
