package security

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
)

// meet shakes hands between a dialling and an accepting node.
func meet(t *testing.T, dialer, acceptor []string) error {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	accepted := make(chan error)
	go func() {
		link, err := NewSecret(acceptor).Accept(t.Context(), must(listener.Accept()))
		if err == nil {
			err = link.Close()
		}
		accepted <- errors.Join(err, listener.Close())
	}()
	link, err := NewSecret(dialer).Dial(t.Context(), listener.Addr().String())
	if failure := <-accepted; err == nil {
		return errors.Join(failure, link.Close())
	}
	return err
}

func TestNodesMeetOnlyIfEachAcceptsTheOthersFirstSecret(t *testing.T) {
	for pair, meets := range map[string]bool{
		"a a": true, "a,b b,a": true, "a,none none,a": true, "a a,b": true, "a b": false, "a b,a": false, "b,a a": false,
	} {
		dialer, acceptor, _ := strings.Cut(pair, " ")
		if err := meet(t, splitList(dialer), splitList(acceptor)); (err == nil) != meets {
			t.Errorf("%s dialling %s: %v", dialer, acceptor, err)
		}
	}
}

// recorder keeps what is written once the handshake is over.
type recorder struct {
	net.Conn
	written *bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.written == nil {
		return r.Conn.Write(p)
	}
	return r.written.Write(p)
}

func TestStreamKeepsItsPlaceWhereverTheSocketRunsDry(t *testing.T) {
	config := NewSecret([]string{"a"}).ServerConfig()
	near, far := net.Pipe()
	sent := &recorder{Conn: far}
	client := tls.Client(sent, config)
	done := make(chan error)
	go func() { done <- client.HandshakeContext(t.Context()) }()
	var arrived bytes.Buffer
	ended := false
	stream := must(Handshake(near, config, func(_ uintptr, into []byte) (int, error) {
		if n, _ := arrived.Read(into); n > 0 || ended { // Its only error is that it is empty.
			return n, nil
		}
		return 0, syscall.EAGAIN
	}))
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	sent.written = new(bytes.Buffer)
	want := []byte(strings.Repeat(rand.Text(), 10_000))
	must(client.Write(want))

	var got []byte
	for step := 1; sent.written.Len() > 0; step = step*3%40_009 + 1 {
		arrived.Write(sent.written.Next(step))
		ended = sent.written.Len() == 0
		for into := make([]byte, step%5000+1); ; {
			n, err := stream.Receive(0, into)
			if got = append(got, into[:n]...); n == 0 {
				if errors.Is(err, syscall.EAGAIN) == ended || arrived.Len() > 0 {
					t.Fatalf("Receive gave %v with %d bytes unread; the stream has ended: %v", err, arrived.Len(), ended)
				}
				break
			}
		}
	}
	if !bytes.Equal(got, want) {
		t.Errorf("received %d bytes that differ from the %d sent", len(got), len(want))
	}

	go func() {
		_, err := near.Write(must(stream.Seal(must(stream.Seal(nil, want[:5])), want[5:])))
		done <- err
	}()
	if must(io.ReadFull(client, got)); <-done != nil || !bytes.Equal(got, want) {
		t.Error("what was sealed did not arrive")
	}
}
