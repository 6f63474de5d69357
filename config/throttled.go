package config

import (
	"errors"
	"strconv"
	"strings"
)

// ThrottledReplicas is the set of a topic's replicas whose replication is rate-limited.
type ThrottledReplicas struct {
	all      bool
	replicas map[[2]int32]bool // by partition and node
}

// Contains reports whether the partition's replica on node is throttled.
func (t ThrottledReplicas) Contains(partition, node int32) bool {
	return t.all || t.replicas[[2]int32{partition, node}]
}

func parseThrottledReplicas(value string) (ThrottledReplicas, error) {
	items := splitList(value)
	if len(items) == 0 {
		return ThrottledReplicas{}, nil
	}
	if len(items) == 1 && items[0] == "*" {
		return ThrottledReplicas{all: true}, nil
	}
	replicas := make(map[[2]int32]bool, len(items))
	for _, item := range items {
		left, right, _ := strings.Cut(item, ":")
		partition, errPartition := strconv.ParseUint(left, 10, 31)
		node, errNode := strconv.ParseUint(right, 10, 31)
		if errPartition != nil || errNode != nil {
			return ThrottledReplicas{}, errors.New("must be * or a list of partition:node pairs")
		}
		replicas[[2]int32{int32(partition), int32(node)}] = true
	}
	return ThrottledReplicas{replicas: replicas}, nil
}

func (s *setting) replicaList() *setting {
	return s.where("* or a list of partition:node pairs", func(value string) bool {
		_, err := parseThrottledReplicas(value)
		return err == nil
	})
}
