package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Ports come from below the range that the kernel gives to outgoing connections, so a stopped node
// finds its port free when it returns.
const firstPort, portCount = 12000, 18000

// claims holds the UDP twin of each TCP port handed out. That keeps other test processes off the
// port until this one exits.
var claims struct {
	sync.Mutex
	held []net.PacketConn
}

// FreeAddr reserves a loopback host:port for the life of this process.
func FreeAddr() (string, error) {
	claims.Lock()
	defer claims.Unlock()
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		claims.held = append(claims.held, claim)
		if free, err := canListen(addr); free {
			return addr, err
		}
	}
	return "", errors.New("found no free loopback port")
}

func canListen(addr string) (bool, error) {
	// A child forked meanwhile would hold the probe open until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.Listen("tcp", addr)
	if err != nil {
		return false, nil
	}
	return true, probe.Close()
}

// ReserveAddr is FreeAddr for a test.
func ReserveAddr(t testing.TB) string {
	t.Helper()
	addr, err := FreeAddr()
	require.NoError(t, err)
	return addr
}
