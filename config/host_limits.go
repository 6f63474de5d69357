package config

import (
	"strconv"
	"strings"
)

// HostLimit is the most connections that a host, given by name or address, may have.
type HostLimit struct {
	Host        string
	Connections int
}

// parseHostLimits reads host:count items. The count follows the last colon, so IPv6 needs no brackets.
func parseHostLimits(value string) (limits []HostLimit, ok bool) {
	for _, item := range splitList(value) {
		colon := strings.LastIndexByte(item, ':')
		host := strings.Trim(item[:max(colon, 0)], "[] ")
		count, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
		if host == "" || err != nil {
			return nil, false
		}
		limits = append(limits, HostLimit{host, int(count)})
	}
	return limits, true
}
