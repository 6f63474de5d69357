package metadata

import (
	"slices"
	"strings"
)

// InImage reports whether an image takes the keys that start with prefix for its own.
func InImage(prefix string) bool {
	return slices.ContainsFunc([]string{nodePrefix, brokerPrefix, topicPrefix, tombstonePrefix, recordPrefix, configPrefix},
		func(own string) bool { return strings.HasPrefix(prefix, own) })
}
