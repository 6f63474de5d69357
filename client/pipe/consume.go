package pipe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
)

const (
	// idleAfter is how long no record may come before the reader checks whether any is still to come.
	idleAfter = 200 * time.Millisecond
	// surveyEvery is how often a reader that follows its topics looks for new partitions.
	surveyEvery = 2 * time.Second
)

// Consumer prints topics' records, in order within each partition.
type Consumer struct {
	Output
	Topics      []string
	Partitions  []int32           // all if empty
	Group       string            // if set, reading resumes at its offsets, and commits what was printed
	From        inspect.Position  // with a Group, only for partitions that it has no offset in
	Until       *inspect.Position // nil follows the topics for ever
	Limit       int64             // of records; 0 is none
	Uncommitted bool              // also print the records of open and aborted transactions
	Timeout     time.Duration     // for connecting and committing, and for progress towards Until
	Warn        func(error)       // told of trouble that reading outlasts
	Printed     Counts
}

// reading is one run of a Consumer.
type reading struct {
	*Consumer
	scout, cl *kgo.Client // the first only asks questions
	out       *printer
	cursors   map[string]map[int32]*cursor
	open      int // cursors that have not reached their end

	lastSurvey, lastProgress time.Time
	cutOff                   bool // the last survey failed
}

// Run returns nil once it has reached Until or Limit. With neither, it does so when ctx ends.
func (c *Consumer) Run(ctx context.Context, target *client.Target, w io.Writer) (err error) {
	r := &reading{Consumer: c, out: newPrinter(c.Output, w), cursors: map[string]map[int32]*cursor{}}
	setup, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if r.scout, err = target.Connect(setup); err != nil {
		return err
	}
	defer r.scout.Close()
	if err := r.plan(setup); err != nil || r.open == 0 {
		return err
	}
	if r.cl, err = kgo.NewClient(target.Options(r.options()...)...); err != nil {
		return err
	}
	defer r.cl.CloseAllowingRebalance()
	r.lastSurvey, r.lastProgress = time.Now(), time.Now()
	for err == nil && r.open > 0 && !r.atLimit() && ctx.Err() == nil {
		err = r.poll(ctx)
	}
	if ctx.Err() != nil && (err == nil || errors.Is(err, ctx.Err())) {
		if err = nil; (c.Until != nil || c.Limit > 0) && r.open > 0 && !r.atLimit() {
			err = context.Cause(ctx)
		}
	}
	return errors.Join(err, r.commit(ctx))
}

func (r *reading) isolation() kgo.IsolationLevel {
	if r.Uncommitted {
		return kgo.ReadUncommitted()
	}
	return kgo.ReadCommitted()
}

func (r *reading) options() []kgo.Opt {
	// Transaction markers take offsets too, and a log often ends with one.
	options := []kgo.Opt{kgo.KeepControlRecords(), kgo.FetchIsolationLevel(r.isolation()), kgo.FetchMaxBytes(16 << 20), kgo.FetchMaxWait(500 * time.Millisecond)}
	starts := map[string]map[int32]kgo.Offset{}
	for topic, cursors := range r.cursors {
		for partition, c := range cursors {
			if r.Group == "" && c.done() {
				continue
			}
			if starts[topic] == nil {
				starts[topic] = map[int32]kgo.Offset{}
			}
			starts[topic][partition] = kgo.NewOffset().At(c.next)
		}
	}
	if r.Group == "" {
		return append(options, kgo.ConsumePartitions(starts), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	}
	return append(options,
		kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Topics...), kgo.AutoCommitMarks(), kgo.BlockRebalanceOnPoll(),
		// The second lets it join a group of Java's or librdkafka's consumers with their defaults.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()),
		kgo.MetadataMaxAge(5*surveyEvery),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for topic, partitions := range offsets {
				for partition, committed := range partitions {
					if start, planned := starts[topic][partition]; planned && committed.EpochOffset().Offset < 0 {
						partitions[partition] = start
					}
				}
			}
			return offsets, nil
		}))
}

func (r *reading) atLimit() bool { return r.Limit > 0 && r.Printed.Records.Load() >= r.Limit }

func (r *reading) poll(ctx context.Context) error {
	idle, cancel := context.WithTimeout(ctx, idleAfter)
	fetches := r.cl.PollFetches(idle)
	cancel()
	err := r.print(fetches)
	r.cl.AllowRebalance()
	switch {
	case err != nil || ctx.Err() != nil || r.atLimit():
		return err
	case r.Until == nil:
		r.survey(ctx)
	case fetches.NumRecords() == 0:
		return r.skipWhatIsUnreadable(ctx)
	}
	return nil
}

// print marks records for the group's next commit only once they have been written.
func (r *reading) print(fetches kgo.Fetches) (err error) {
	var last []*kgo.Record
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				p := &topic.Partitions[i]
				passed, writeErr := r.printPartition(topic.Topic, p)
				if writeErr != nil {
					return writeErr
				}
				if passed > 0 {
					last = append(last, p.Records[passed-1])
				}
				if err == nil {
					err = r.judge(topic.Topic, p)
				}
			}
		}
	}
	if writeErr := r.out.flush(); writeErr != nil {
		return writeErr
	}
	if len(last) > 0 {
		r.lastProgress = time.Now()
		r.cl.MarkCommitRecords(last...)
	}
	return err
}

// printPartition returns how many of the records the reader has now passed.
func (r *reading) printPartition(topic string, p *kgo.FetchPartition) (passed int, err error) {
	if len(p.Records) == 0 {
		return 0, nil
	}
	c := r.cursors[topic][p.Partition]
	if c == nil { // the group was given a new partition
		c = r.addCursor(topic, p.Partition, cursor{end: r.endOfNewPartitions()})
	}
	for _, record := range p.Records {
		if r.atLimit() {
			break
		}
		if record.Offset >= c.end {
			r.advance(c, c.end)
			break
		}
		if !record.Attrs.IsControl() && record.Offset >= c.floor {
			if err := r.out.print(p, record); err != nil {
				return passed, err
			}
			r.Printed.add(record)
		}
		r.advance(c, record.Offset+1)
		passed++
	}
	if c.done() {
		r.cl.PauseFetchPartitions(map[string][]int32{topic: {p.Partition}})
	}
	return passed, nil
}

// judge returns the error, if any, after which the output would be incomplete.
func (r *reading) judge(topic string, p *kgo.FetchPartition) error {
	_, lostSession := errors.AsType[*kgo.ErrGroupSession](p.Err)
	switch err := p.Err; {
	case err == nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return nil
	case lostSession && canRejoin(err):
		r.Warn(fmt.Errorf("joining group %q again, so records may repeat: %w", r.Group, err))
		return nil
	case lostSession:
		return client.GroupError(r.Group, err)
	case errors.Is(err, kerr.OffsetOutOfRange):
		return fmt.Errorf("records of %s-%d were deleted before they could be read: %w", topic, p.Partition, err)
	}
	return fmt.Errorf("reading %s-%d: %w", topic, p.Partition, p.Err)
}

// canRejoin is false only if the coordinator would refuse the same way again.
func canRejoin(err error) bool {
	code, refused := errors.AsType[*kerr.Error](err)
	return !refused || code.Retriable || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration
}

func (r *reading) commit(ctx context.Context) error {
	if r.Group == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.Timeout)
	defer cancel()
	if err := r.cl.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("group %q will read the last records again, because its commit failed: %w", r.Group, err)
	}
	return nil
}
