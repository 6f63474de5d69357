// Package porttest finds loopback ports for tests whose nodes stop and start again.
package porttest

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

// tried keeps parallel tests from being given the same ports.
var tried atomic.Int32

// FreeAddress returns a loopback address with one of the count ports from first on. A range below
// the ports that the kernel gives to outgoing connections keeps the port free while its node is down.
func FreeAddress(t testing.TB, first, count int) string {
	t.Helper()
	for {
		address := fmt.Sprint("127.0.0.1:", first+(os.Getpid()*20+int(tried.Add(1)))%count)
		if socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address); err == nil {
			if err := socket.Close(); err != nil {
				t.Fatal(err)
			}
			return address
		}
	}
}
