package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// Client sends requests to the controller, wherever it is. It retries until its context ends, and
// then fails with REQUEST_TIMED_OUT, after which the change may or may not happen. Administrative
// calls return once this node's image shows the change, with one result for each item, in order.
type Client struct{ node *Node }

// exchange makes one attempt, which is given up as soon as the controller is replaced.
func (n *Node) exchange(ctx context.Context, to target, req request) (rep reply, err error) {
	switch {
	case n.holds(to.Election):
		return n.serve(ctx, req), nil
	case to.Node == none || to.Address == n.opts.Address && to.Node == n.id():
		return reply{Err: errNotController}, nil
	case to.Address == "" || n.opts.Transport == nil:
		return rep, fmt.Errorf("the controller, node %d, cannot be reached without a controller listener", to.Node)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer n.clock.Link(to.replaced, cancel)()
	data, err := n.opts.Transport.Call(ctx, to.Address, encode(req))
	if err == nil {
		err = decode(data, &rep)
	}
	return rep, err
}

func (c *Client) call(ctx context.Context, req request) (reply, error) {
	for wait := time.Millisecond; ; wait = min(2*wait, 4*retryPause) {
		to := c.node.currentTarget()
		rep, err := c.node.exchange(ctx, to, req)
		if err == nil {
			err = fromWire(rep.Err)
			if !errors.Is(err, kerr.NotController) && !errors.Is(err, kerr.RequestTimedOut) {
				return rep, err
			}
		}
		req.Retry = req.Retry || !errors.Is(err, kerr.NotController)
		if c.node.clock.Pause(ctx, wait, to.replaced.Done()) != nil {
			return reply{}, timedOut(ctx, err)
		}
	}
}

func timedOut(ctx context.Context, last error) error {
	return fmt.Errorf("%w (%w)", protocol.Errorf(kerr.RequestTimedOut, "No answer from the controller, which needs etcd: %v", last), ctx.Err())
}

// change calls, and waits for this node's image to show the outcome.
func (c *Client) change(ctx context.Context, req request) (reply, error) {
	rep, err := c.call(ctx, req)
	if err != nil {
		return rep, err
	}
	if _, err := c.node.opts.Images.Wait(ctx, rep.Revision); err != nil {
		return rep, fmt.Errorf("%w (%w)", protocol.Errorf(kerr.RequestTimedOut, "The change was made, but this node has not seen it yet"), err)
	}
	return rep, nil
}

// changeEach makes a change that has count items, and returns their errors.
func (c *Client) changeEach(ctx context.Context, count int, req request) (reply, []error, error) {
	if count == 0 {
		return reply{}, nil, nil
	}
	rep, err := c.change(ctx, req)
	if err != nil {
		return rep, nil, err
	}
	errs := make([]error, count)
	for i := range errs {
		errs[i] = fromWire(rep.Errs[i])
	}
	return rep, errs, nil
}

// config is this node's, because defaults are set on brokers and the controller may be elsewhere.
func (c *Client) config() *config.Broker {
	image := c.node.opts.Images.Image()
	return c.node.opts.Config.WithDynamic(image.BrokerConfigs(none), image.BrokerConfigs(c.node.id()))
}

// CreateTopics creates each topic that is valid.
func (c *Client) CreateTopics(ctx context.Context, topics []NewTopic, validateOnly bool) ([]CreatedTopic, error) {
	cfg := c.config()
	specs := make([]topicSpec, len(topics))
	for i, topic := range topics {
		if len(topic.Assignments) == 0 && topic.Partitions == none {
			topic.Partitions = cfg.NumPartitions
		}
		if len(topic.Assignments) == 0 && topic.ReplicationFactor == none {
			topic.ReplicationFactor = int16(cfg.DefaultReplicationFactor)
		}
		specs[i] = topicSpec{NewTopic: topic, ID: c.node.newID()}
	}
	rep, errs, err := c.changeEach(ctx, len(specs), request{CreateTopics: specs, ValidateOnly: validateOnly})
	if err != nil {
		return nil, err
	}
	for i := range errs {
		rep.Created[i].Err = errs[i]
	}
	return rep.Created, nil
}

// EnsureInternalTopic creates a coordinator's topic unless it exists.
func (c *Client) EnsureInternalTopic(ctx context.Context, name string) error {
	if c.node.opts.Images.Image().Topic(name) != nil {
		return nil
	}
	spec, err := internalTopic(c.config(), name)
	if err != nil {
		return err
	}
	spec.ID = c.node.newID()
	_, errs, err := c.changeEach(ctx, 1, request{CreateTopics: []topicSpec{spec}})
	if err != nil || errors.Is(errs[0], kerr.TopicAlreadyExists) {
		return err
	}
	return errs[0]
}

// DeleteTopics deletes topics and leaves their tombstones.
func (c *Client) DeleteTopics(ctx context.Context, ids []protocol.TopicID) ([]error, error) {
	_, errs, err := c.changeEach(ctx, len(ids), request{DeleteTopics: ids})
	return errs, err
}

// CreatePartitions adds partitions to topics.
func (c *Client) CreatePartitions(ctx context.Context, topics []NewPartitions, validateOnly bool) ([]error, error) {
	_, errs, err := c.changeEach(ctx, len(topics), request{CreatePartitions: topics, ValidateOnly: validateOnly})
	return errs, err
}

// AlterConfigs changes dynamic settings.
func (c *Client) AlterConfigs(ctx context.Context, changes []ConfigChange, validateOnly bool) ([]error, error) {
	_, errs, err := c.changeEach(ctx, len(changes), request{AlterConfigs: changes, ValidateOnly: validateOnly})
	return errs, err
}

// Reassign starts, redirects or cancels reassignments. It does not wait for data to move.
func (c *Client) Reassign(ctx context.Context, moves []Reassignment) ([]error, error) {
	_, errs, err := c.changeEach(ctx, len(moves), request{Reassign: moves})
	return errs, err
}

// ElectLeaders elects each partition's preferred leader, or with unclean the live replica with the
// longest log of each partition that has no leader.
func (c *Client) ElectLeaders(ctx context.Context, partitions []protocol.TopicPartition, unclean bool) ([]error, error) {
	_, errs, err := c.changeEach(ctx, len(partitions), request{Elect: partitions, Unclean: unclean})
	for err == nil {
		var pending []int
		again := request{Unclean: unclean, Retry: true}
		for i := range errs {
			if errors.Is(errs[i], kerr.RequestTimedOut) {
				pending, again.Elect = append(pending, i), append(again.Elect, partitions[i])
			}
		}
		if len(pending) == 0 || c.node.clock.Pause(ctx, c.node.timing.interval, nil) != nil {
			break
		}
		var later []error
		_, later, err = c.changeEach(ctx, len(pending), again)
		for i := range later {
			errs[pending[i]] = later[i]
		}
	}
	return errs, err
}

// UnregisterBroker forgets a node of any role.
func (c *Client) UnregisterBroker(ctx context.Context, id int32) error {
	_, err := c.change(ctx, request{Unregister: &id})
	return err
}

// AllocateProducerIDs returns a block of IDs that is given out only once.
func (c *Client) AllocateProducerIDs(ctx context.Context) (first, count int64, err error) {
	rep, err := c.call(ctx, request{AllocateProducerIDs: true})
	if err != nil {
		return 0, 0, err
	}
	return rep.FirstProducerID, producerIDBlock, nil
}

// AlterISR proposes ISR changes for partitions that this broker leads. If an attempt committed but
// its answer was lost, the result is INVALID_UPDATE_VERSION with the state that the attempt made.
func (c *Client) AlterISR(ctx context.Context, leader int32, brokerEpoch int64, changes []ISRChange) ([]ISRResult, error) {
	rep, err := c.call(ctx, request{AlterISR: &isrChanges{Member{leader, brokerEpoch}, changes}})
	if err != nil {
		return nil, err
	}
	return isrResults(rep.States, rep.Errs), nil
}

func isrResults(states []*metadata.Partition, errs []*protocol.Error) []ISRResult {
	results := make([]ISRResult, len(states))
	for i := range results {
		results[i] = ISRResult{Err: fromWire(errs[i]), State: states[i]}
	}
	return results
}
