package main

import (
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const churnedTopics = 1000

var creating, deleting = stage{"create", "topic"}, stage{"delete", "topic"}

// topicChurn creates topics until each takes a write, and deletes them until their files are gone.
func (b *bench) topicChurn(nodes int) error {
	contenders, err := b.contenders(nodes, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	sides, count := sidesOf(contenders, asShipped), b.shrunk(churnedTopics)
	title := number(float64(count)) + " topics in one request"
	together, err := b.warmThenAlternate(title, sides, creating.elapsed(), func(on side) (sample, error) { return on.churn(count, count) })
	if err != nil {
		return err
	}
	b.reportStages(title, together, creating, deleting)

	title = number(float64(count)) + " topics, one request each"
	share := (count + b.runs - 1) / b.runs // Kafka waits for a timer in every request.
	singly, err := b.alternate(title, sides, func(on side) (sample, error) { return on.churn(share, 1) })
	if err != nil {
		return err
	}
	b.reportStages(title, singly, creating, deleting)

	if weir, measured := weirAmong(contenders); measured && nodes == 1 {
		return errors.Join(b.churnGrowth(weir, "in batches", together, 10*count, math.MaxInt), b.churnGrowth(weir, "one request each", singly, 10*share, 1))
	}
	return nil
}

// churnGrowth compares count topics with the tenth of them in small.
func (b *bench) churnGrowth(on side, how string, small *results, count, perRequest int) error {
	title := fmt.Sprintf("%s topics, %s", number(float64(count)), how)
	large, err := on.churn(count, perRequest)
	if err != nil {
		return on.failure(title, err)
	}
	progress("%s: %s", title, large)
	for _, s := range []stage{creating, deleting} {
		b.reportGrowth("CPU to "+s.name+" "+title, 10, small.weirsCost(s.cpu()), 10*large[s.cpu()])
	}
	return nil
}

// churn charges creation with the CPU time of making the topics' files, which weir puts off.
func (s side) churn(count, perRequest int) (sample, error) {
	set, got := s.newTopicSet(1), sample{}
	var usable time.Duration
	spent, err := s.meter(func() (err error) {
		usable, err = timed(func() error {
			if err := set.growTo(count, perRequest); err != nil {
				return err
			}
			return set.writeOnce(harness.Patience)
		})
		return errors.Join(err, s.awaitQuiet())
	})
	if err != nil {
		return nil, err
	}
	spent.elapsed = usable
	creating.note(got, spent, count)
	syscall.Sync()
	spent, err = s.meter(func() error { return set.remove(perRequest) })
	deleting.note(got, spent, count)
	return got, err
}
