package broker

import (
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

// maxGrants bounds what one connection remembers. Further topics are checked every time.
const maxGrants = 100

// grants remembers what a connection was allowed under one version of the ACLs, so that the cost
// of a produce or commit does not depend on their number or shape.
type grants struct {
	version uint64
	known   map[grant]bool
}

type grant struct {
	topic     protocol.TopicID
	operation acl.Operation
}

func (g *grants) keepFor(version uint64) {
	if g.version != version {
		*g = grants{version, map[grant]bool{}}
	}
}

// permitted is holding for a caller who must be able to do op to the topic. A name is refused
// whether or not the topic exists. An unknown ID is not, since it names nothing to protect.
func (f *topicFinder) permitted(c *call, op acl.Operation, ref replication.TopicRef, index int32) (*replication.Topic, error) {
	if f.node.acls == nil {
		return f.holding(ref, index), nil
	}
	c.grants.keepFor(f.node.acls.Version()) // Read first, so that a change during the check voids its result.
	if topic := f.node.replicas.Topic(ref); topic.Has(index) && c.grants.known[grant{topic.ID, op}] {
		return topic, nil
	}
	if !ref.ByID {
		if err := f.node.authorize(c, op, acl.Topic(ref.Name)); err != nil {
			return nil, err
		}
	}
	topic := f.holding(ref, index)
	if ref.ByID && topic != nil {
		if err := f.node.authorize(c, op, acl.Topic(topic.Name)); err != nil {
			return nil, err
		}
	}
	if topic != nil && len(c.grants.known) < maxGrants {
		c.grants.known[grant{topic.ID, op}] = true
	}
	return topic, nil
}

// permittedReplica is replica for a caller who must be able to do op to the topic.
func (f *topicFinder) permittedReplica(c *call, op acl.Operation, topic string, index int32) (*replication.Partition, error) {
	if err := f.node.authorize(c, op, acl.Topic(topic)); err != nil {
		return nil, err
	}
	return f.replica(replication.TopicRef{Name: topic}, index)
}
