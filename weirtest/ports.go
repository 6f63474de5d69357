package weirtest

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
)

// The kernel never hands out ports this low by itself, so a stopped node finds its own still free.
const lowestPort, highestPort = 12000, 30000

// ports holds the UDP twin of each of a cluster's TCP ports. That keeps other clusters, in any
// process, off a port while its node is not listening.
type ports struct{ twins []net.PacketConn }

func (p *ports) reserve() (string, error) {
	var lastErr error
	for range 1000 {
		port := uint16(lowestPort + rand.IntN(highestPort-lowestPort))
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String()
		if lastErr = p.claim(address); lastErr == nil {
			return address, nil
		}
	}
	return "", errors.Join(errors.New("no loopback port is free"), lastErr)
}

func (p *ports) claim(address string) error {
	twin, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	p.twins = append(p.twins, twin)
	syscall.ForkLock.RLock() // a child that the test forks now would keep the trial socket open
	defer syscall.ForkLock.RUnlock()
	trial, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return trial.Close()
}

func (p *ports) release() (err error) {
	for _, twin := range p.twins {
		err = errors.Join(err, twin.Close())
	}
	return err
}
