package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/change"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// survey asks a source questions. None of them changes it: topics are never created on demand, and
// a coordinator, whose topic would be, is sought only for a group that the source has listed.
type survey struct {
	*kgo.Client
	clusterID string // empty until the first answer
}

// sourceTopic is a topic as the source describes it.
type sourceTopic struct {
	id         protocol.TopicID
	internal   bool
	partitions []kmsg.MetadataResponseTopicPartition // by index
	err        error
}

// topics describes the named topics, each of which is in the result, or with nil all.
func (v *survey) topics(ctx context.Context, names []string) (map[string]sourceTopic, error) {
	req, topics := &kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true}, map[string]sourceTopic{}
	for _, name := range names {
		req.Topics, topics[name] = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name}), sourceTopic{err: errNoSuchTopic}
	}
	resp, err := req.RequestWith(ctx, v)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the source does not answer: %w", err)
	case resp.ClusterID == nil || *resp.ClusterID == "":
		return nil, errors.New("the source has no cluster ID")
	case v.clusterID == "":
		v.clusterID = *resp.ClusterID
	case v.clusterID != *resp.ClusterID:
		return nil, fmt.Errorf("the source's address now leads to cluster %s, not %s", *resp.ClusterID, v.clusterID)
	}
	for _, t := range resp.Topics {
		if t.Topic != nil {
			slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
			topics[*t.Topic] = sourceTopic{t.TopicID, t.IsInternal, t.Partitions, topicError(&t)}
		}
	}
	return topics, nil
}

var (
	errNoSuchTopic = protocol.Errorf(kerr.UnknownTopicOrPartition, "the source has no such topic")
	errUnreadable  = protocol.Errorf(kerr.TopicAuthorizationFailed, "the source does not let this user read the topic")
	errRecreated   = &fault{"the source has deleted the topic and created another of its name", true}
)

func topicError(t *kmsg.MetadataResponseTopic) error {
	switch last := len(t.Partitions) - 1; {
	case t.ErrorCode == kerr.UnknownTopicOrPartition.Code:
		return errNoSuchTopic
	case t.ErrorCode == kerr.TopicAuthorizationFailed.Code:
		return errUnreadable
	case t.ErrorCode != 0:
		return fmt.Errorf("the source cannot describe the topic: %w", kerr.ErrorForCode(t.ErrorCode))
	case t.AuthorizedOperations != math.MinInt32 && !acl.Operations(t.AuthorizedOperations).Has(acl.Read):
		return errUnreadable
	case t.TopicID == [16]byte{}:
		return errors.New("the source gives the topic no ID; it needs Kafka 2.8 or later, also as its inter.broker.protocol.version")
	case last < 0 || int(t.Partitions[last].Partition) != last:
		return errors.New("the source lists only some of the topic's partitions")
	}
	return nil
}

// check returns why the topic cannot serve the mirror, or nil.
func (t sourceTopic) check(mirror *metadata.Mirror) error {
	if t.err == nil && t.id != mirror.TopicID {
		return errRecreated
	}
	return t.err
}

// boundary is one of a log's limits, for each partition of the topics that were asked about.
type boundary struct{ listed kadm.ListedOffsets }

type offsetLister = func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)

var (
	logStarts  offsetLister = (*kadm.Client).ListStartOffsets
	logEnds    offsetLister = (*kadm.Client).ListEndOffsets
	stableEnds offsetLister = (*kadm.Client).ListCommittedOffsets
)

func (v *survey) boundary(ctx context.Context, list offsetLister, topics []string) (boundary, error) {
	if len(topics) == 0 {
		return boundary{}, nil
	}
	listed, err := list(kadm.NewClient(v.Client), ctx, topics...)
	if err != nil {
		return boundary{}, fmt.Errorf("the source cannot list offsets: %w", err)
	}
	return boundary{listed}, nil
}

// of returns the offsets of a topic that should have count partitions.
func (b boundary) of(topic string, count int) ([]int64, error) {
	offsets := make([]int64, count)
	for i := range offsets {
		listed, found := b.listed.Lookup(topic, int32(i))
		if !found {
			listed.Err = kerr.UnknownTopicOrPartition
		}
		if offsets[i] = listed.Offset; listed.Err != nil {
			return nil, fmt.Errorf("the source cannot list the offsets of partition %d: %w", i, listed.Err)
		}
	}
	if len(b.listed[topic]) != count {
		return nil, errors.New("the source is adding partitions to the topic")
	}
	return offsets, nil
}

// sourceSettings are a topic's effective settings at the source.
type sourceSettings struct {
	entries []kmsg.DescribeConfigsResponseResourceConfig
	err     error
}

func (v *survey) settings(ctx context.Context, topics []string) (map[string]sourceSettings, error) {
	req, settings := new(kmsg.DescribeConfigsRequest), map[string]sourceSettings{}
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
		settings[topic] = sourceSettings{err: errNoSuchTopic}
	}
	if len(topics) == 0 {
		return settings, nil
	}
	resp, err := req.RequestWith(ctx, v)
	if err != nil {
		return nil, fmt.Errorf("the source cannot describe settings: %w", err)
	}
	for _, r := range resp.Resources {
		err := client.Refusal(r.ErrorCode, r.ErrorMessage)
		if err != nil {
			err = fmt.Errorf("the source does not describe the topic's settings, for which the user needs DESCRIBE_CONFIGS: %w", err)
		}
		settings[r.ResourceName] = sourceSettings{r.Configs, err}
	}
	return settings, nil
}

// sourceGroup is a group of the source that has offsets in the topics asked about, or may have.
type sourceGroup struct {
	name    string
	active  bool // it has members
	offsets []Offset
	// pending names the topics in which a transaction is committing offsets for it.
	pending []string
	err     error // its offsets are unknown
}

// groups returns the groups that concern the topics, by name, and the names of all share groups.
func (v *survey) groups(ctx context.Context, topics []string) (groups []sourceGroup, shared []string, err error) {
	admin := kadm.NewClient(v.Client)
	listed, err := admin.ListGroups(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("the source cannot list its groups: %w", err)
	}
	var names []string
	for _, g := range listed.Sorted() {
		if g.ProtocolType == "share" {
			shared = append(shared, g.Group)
		} else {
			names = append(names, g.Group)
		}
	}
	topics = slices.Sorted(slices.Values(topics))
	for some := range slices.Chunk(names, groupsPerRequest) {
		fetched := admin.FetchManyOffsets(kadm.RequireStable(ctx), some...)
		for _, name := range some {
			g := sourceGroup{name: name, active: listed[name].State != "Empty" && listed[name].State != "Dead"}
			if answer, found := fetched[name]; !found {
				g.err = errors.New("the source gave no answer")
			} else if g.read(answer, topics); errors.Is(g.err, kerr.GroupIDNotFound) {
				continue
			}
			if g.err != nil || len(g.offsets)+len(g.pending) > 0 {
				groups = append(groups, g)
			}
		}
	}
	return groups, shared, nil
}

const groupsPerRequest = 500

// unreadable names the first group whose offsets are unknown.
func unreadable(groups []sourceGroup) error {
	for _, g := range groups {
		if g.err != nil {
			return fmt.Errorf("the offsets of group %s cannot be read at the source: %w", g.name, g.err)
		}
	}
	return nil
}

func (g *sourceGroup) read(answer kadm.FetchOffsetsResponse, sortedTopics []string) {
	g.err = answer.Err
	for _, o := range answer.Fetched.Sorted() {
		switch _, chosen := slices.BinarySearch(sortedTopics, o.Topic); {
		case !chosen:
		case errors.Is(o.Err, kerr.UnstableOffsetCommit):
			g.pending = append(g.pending, o.Topic)
		case o.Err != nil:
			g.err = o.Err
		case o.At >= 0:
			g.offsets = append(g.offsets, Offset{Topic: o.Topic, Partition: o.Partition, At: o.At, Metadata: o.Metadata})
		}
	}
}

// acls returns every ACL of the source. It fails with SECURITY_DISABLED if that has no authorizer.
func (v *survey) acls(ctx context.Context) (bindings []acl.Binding, err error) {
	listed, err := change.ListACLs(ctx, v.Client)
	for _, a := range listed {
		pattern := acl.Pattern{Resource: acl.Resource{Type: a.Resource, Name: a.Name}, Kind: a.Pattern}
		bindings = append(bindings, acl.Binding{Pattern: pattern, Principal: a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.Permission})
	}
	return bindings, err
}
