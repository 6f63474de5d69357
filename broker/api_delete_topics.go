package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// deleteTopics: v3 can say that deletion is disabled, v5 adds messages, v6 deletion by ID.
func (n *Node) deleteTopics(c *call, req *kmsg.DeleteTopicsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	targets := req.Topics
	for _, name := range req.TopicNames {
		targets = append(targets, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	var image *metadata.Image
	refusal := n.deletionDisabled(req.Version)
	if refusal == nil {
		// A stale image could resolve a name to an earlier topic, or miss a new one.
		if image, refusal = n.cluster.Sync(ctx); refusal != nil {
			refusal = protocol.Errorf(kerr.RequestTimedOut, "the cluster's metadata is out of reach: %v", refusal)
		}
	}

	places := map[protocol.TopicID]int{} // in the reply
	var ids []protocol.TopicID
	for target, repeated := range distinct(targets, deletionKey) {
		entry := kmsg.DeleteTopicsResponseTopic{Topic: target.Topic, TopicID: target.TopicID}
		err := refusal
		var topic *metadata.Topic
		if err == nil {
			topic, err = topicToDelete(image, target, repeated)
			err = n.authorizeDeletion(c, &entry, topic, err)
		}
		if err == nil {
			entry.Topic, entry.TopicID = &topic.Name, topic.ID
			err = c.usage.admitMutation(len(topic.Partitions), req.Version >= 5)
		}
		if err == nil {
			if place, byBoth := places[topic.ID]; byBoth {
				resp.Topics[place].ErrorCode, resp.Topics[place].ErrorMessage = kerr.InvalidRequest.Code, new("the request gives this topic by name and by ID")
				continue
			}
			ids, places[topic.ID] = append(ids, topic.ID), len(resp.Topics)
		}
		entry.ErrorCode, entry.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
		resp.Topics = append(resp.Topics, entry)
	}
	ids = slices.DeleteFunc(ids, func(id protocol.TopicID) bool { return resp.Topics[places[id]].ErrorCode != 0 })
	if len(ids) == 0 {
		return resp
	}
	results, failure := n.cluster.Controller().DeleteTopics(ctx, ids)
	for i, id := range ids {
		position, err := places[id], failure
		if err == nil {
			err = results[i]
		}
		if req.Version < 6 && protocol.CodeOf(err) == kerr.UnknownTopicID.Code { // someone else deleted it first
			err = kerr.UnknownTopicOrPartition
		}
		resp.Topics[position].ErrorCode, resp.Topics[position].ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	}
	return resp
}

// authorizeDeletion returns the denial, or else lookup's error. Only a caller who may describe a
// topic learns whether it exists, or which name an ID has.
func (n *Node) authorizeDeletion(c *call, entry *kmsg.DeleteTopicsResponseTopic, topic *metadata.Topic, lookup error) error {
	anyTopic := n.may(c, acl.Delete, acl.Cluster)
	if topic == nil {
		if !anyTopic && errors.Is(lookup, kerr.UnknownTopicOrPartition) {
			return cmp.Or(n.authorize(c, acl.Describe, acl.Topic(*entry.Topic)), lookup)
		}
		return lookup
	}
	if resource := acl.Topic(topic.Name); !anyTopic {
		err := n.authorize(c, acl.Delete, resource)
		if err == nil && entry.Topic != nil {
			err = n.authorize(c, acl.Describe, resource)
		}
		if err != nil {
			if n.may(c, acl.Describe, resource) {
				entry.Topic = &topic.Name
			}
			return err
		}
	}
	if protocol.IsInternalTopic(topic.Name) {
		return protocol.Errorf(kerr.InvalidRequest, "%s holds a coordinator's state and cannot be deleted", topic.Name)
	}
	return nil
}

func (n *Node) deletionDisabled(version int16) error {
	switch {
	case n.static.DeleteTopicEnable:
		return nil
	case version < 3:
		return kerr.InvalidRequest
	default:
		return protocol.Errorf(kerr.TopicDeletionDisabled, "delete.topic.enable is false")
	}
}

func deletionKey(target *kmsg.DeleteTopicsRequestTopic) string {
	if target.Topic == nil {
		return string(target.TopicID[:])
	}
	return string(target.TopicID[:]) + "/" + *target.Topic
}

func topicToDelete(image *metadata.Image, target *kmsg.DeleteTopicsRequestTopic, repeated bool) (*metadata.Topic, error) {
	byName, byID := target.Topic != nil, target.TopicID != protocol.TopicID{}
	switch {
	case byName == byID:
		return nil, protocol.Errorf(kerr.InvalidRequest, "give either a topic's name or its ID")
	case repeated:
		return nil, errRepeatedTopic
	case byName:
		if topic := image.Topic(*target.Topic); topic != nil {
			return topic, nil
		}
		return nil, protocol.Errorf(kerr.UnknownTopicOrPartition, "there is no topic %.300q", *target.Topic)
	default:
		if topic := image.TopicByID(target.TopicID); topic != nil {
			return topic, nil
		}
		return nil, protocol.Errorf(kerr.UnknownTopicID, "there is no topic with the ID %s", protocol.TopicID(target.TopicID))
	}
}
