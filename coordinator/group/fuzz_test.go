package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fuzzRestored calls use on each shard that accepts its log. One that refuses it must hold no memory.
func fuzzRestored(f *testing.F, use func(*scenario)) {
	f.Fuzz(func(t *testing.T, dump []byte) {
		s := newScenario(t)
		if s.Restore(dump) != nil {
			s.want(s.c.memory.Load(), 0)
			return
		}
		use(s)
	})
}

// FuzzGroupRecords checks that a shard either refuses its log, or serves it and then rebuilds the same state.
func FuzzGroupRecords(f *testing.F) {
	for _, story := range []func(*scenario){
		func(s *scenario) { s.commit("", -1, 5) },
		func(s *scenario) { s.stablePair("instance", "") },
		func(s *scenario) { s.settle(s.staticConsumer("a", "instance"), s.consumer("b")) },
		func(s *scenario) { s.stablePair("", ""); s.consumer("modern").send() },
		func(s *scenario) { s.consumer("a").beat(nil).leave(leaveEpoch); s.deleteGroup() },
	} {
		s := newScenario(f)
		story(s)
		dump, err := s.Log.Dump()
		s.want(err, nil)
		f.Add(dump)
	}
	fuzzRestored(f, func(s *scenario) {
		s.failOver()
		s.offsets()
		ask(s, s.c.DescribeGroups, &kmsg.DescribeGroupsRequest{Groups: []string{testGroup}})
		ask(s, s.c.DescribeConsumerGroups, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{testGroup}})
		s.consumer("newcomer").send()
		s.Advance(2 * rebalanceTimeout)
		s.failOver()
	})
}

// FuzzMemberMetadata covers the subscriptions and assignments that classic members send, which migration reads.
func FuzzMemberMetadata(f *testing.F) {
	f.Add(subscription(0, 1), assignment(0, 1))
	f.Fuzz(func(t *testing.T, subscribed, assigned []byte) {
		s := newScenario(t)
		old := s.classic("")
		old.req.Protocols[0].Metadata = subscribed
		old.join().joined(nil)
		old.sync(map[*classicClient][]byte{old: assigned})
		if s.consumer("modern").send().ErrorCode != 0 {
			s.want(s.listing(), "classic Stable")
		}
		s.failOver()
	})
}
