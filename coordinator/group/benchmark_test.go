package group

import (
	"fmt"
	"testing"
)

func BenchmarkCommit(b *testing.B) {
	s := newScenario(b)
	req := s.commitRequest("", -1, "t", 0, 1)
	for b.Loop() {
		s.c.CommitOffsets(req, func() {})
		s.Commit()
	}
	s.want(req.Commits[0].Err, nil)
}

func BenchmarkLoadAMillionOffsets(b *testing.B) {
	s := newScenario(b)
	req := s.commitRequest("", -1, "t", 0, 1)
	for partition := range int32(999) {
		req.Commits = append(req.Commits, req.Commits[0])
		req.Commits[partition+1].Partition = partition + 1
	}
	for group := range 1000 {
		req.Group = fmt.Sprint("group-", group)
		s.wantCode(s.send(req), nil)
	}
	for b.Loop() {
		s.Reload()
	}
}

func BenchmarkSettle200Consumers(b *testing.B) {
	for b.Loop() {
		s := newScenario(b)
		s.setTopic("t", 1000)
		var clients []*consumerClient
		for i := range 200 {
			clients = append(clients, s.consumer(fmt.Sprint("member-", i)).beat(nil))
		}
		for s.listing() != "consumer Stable" {
			for _, c := range clients {
				c.beat(nil)
			}
		}
	}
}

func BenchmarkSettle200ClassicMembers(b *testing.B) {
	for b.Loop() {
		s := newScenario(b)
		var clients []*classicClient
		for range 200 {
			clients = append(clients, s.classic("").join())
		}
		clients[0].joined(nil)
		clients[0].join()
		for _, c := range clients {
			c.joined(nil)
			c.sync(nil).get(s)
		}
		s.want(s.listing(), "classic Stable")
	}
}
