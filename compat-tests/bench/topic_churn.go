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
	r, err := b.warmThenAlternate(title, sides, creating.elapsed(), func(on side) (sample, error) { return on.churn(count, count) })
	if err != nil {
		return err
	}
	b.reportStages(title, r, creating, deleting)

	title = number(float64(count)) + " topics, one request each"
	share := (count + b.runs - 1) / b.runs // Kafka waits for a timer in every request.
	if r, err = b.alternate(title, sides, func(on side) (sample, error) { return on.churn(share, 1) }); err != nil {
		return err
	}
	b.reportStages(title, r, creating, deleting)

	if weir, measured := weirAmong(contenders); measured && nodes == 1 {
		return errors.Join(b.churnGrowth(weir, "in batches", count, math.MaxInt), b.churnGrowth(weir, "one request each", count, 1))
	}
	return nil
}

func (b *bench) churnGrowth(on side, how string, count, perRequest int) error {
	var costs []sample
	for _, size := range []int{count, 10 * count} {
		got, err := on.churn(size, perRequest)
		if err != nil {
			return on.failure(fmt.Sprint(size, " topics"), err)
		}
		progress("%d topics, %s: %s", size, how, got)
		costs = append(costs, got)
	}
	for _, s := range []stage{creating, deleting} {
		b.reportGrowth(fmt.Sprintf("CPU to %s %s topics, %s", s.name, number(float64(10*count)), how), 10, costs[0][s.cpu()], 10*costs[1][s.cpu()])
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
