package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// InertMessage introduces, in a log line, the names of settings that were accepted but do nothing.
const InertMessage = "settings accepted that have no effect in weir"

// vitalSettings decide which cluster a node joins, where its data is, or who may use it. Starting without one
// that was misspelt does harm, so a near miss is an error where any other unknown name is a warning.
var vitalSettings = []string{
	"controller.quorum.voters", "controller.quorum.bootstrap.servers", "etcd.endpoints", "etcd.prefix",
	"log.dirs", "log.dir", "metadata.log.dir", "authorizer.class.name", "listener.security.protocol.map",
	"cluster.secret", "ssl.client.auth",
}

// screen validates each given value and returns those of known settings, in canonical form.
func screen(given map[string]string) (static map[string]string, notices []Notice, err error) {
	if strings.TrimSpace(given["zookeeper.connect"]) != "" {
		return nil, nil, errZooKeeper
	}
	static = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value := given[name]
		if strings.ContainsFunc(name+value, func(r rune) bool { return r == 0 || r == unicode.ReplacementChar }) {
			return nil, notices, fmt.Errorf("the setting %.60q is not valid text; save it as UTF-8", name)
		}
		s := tables[ScopeBroker].find(name)
		switch {
		case s == nil && strings.HasPrefix(name, listenerPrefix):
			return nil, notices, notPerListener(name)
		case s == nil:
			nearest, distance := tables[ScopeBroker].nearest(strings.ToLower(name))
			if distance <= 2 && slices.Contains(vitalSettings, nearest) {
				return nil, notices, unknownSetting(ScopeBroker, name)
			}
			if len(name) > 16 && !strings.ContainsAny(name, "._") { // perhaps a line of a private key that lost its backslash
				name = fmt.Sprintf("%.4s...", name)
			}
			notices = append(notices, Notice{Warning: true, Message: "unknown setting ignored", Settings: []string{name}, Nearest: nearest})
		case s.initial == null && strings.TrimSpace(value) == "":
		default:
			if static[name], err = s.validate(value); err != nil {
				return nil, notices, err
			}
		}
	}
	idle := Inert(ScopeBroker, static)
	for _, protocol := range splitList(strings.ToLower(static["group.coordinator.rebalance.protocols"])) {
		if protocol == "share" || protocol == "streams" {
			idle = append(idle, protocol+" in group.coordinator.rebalance.protocols")
		}
	}
	if len(idle) > 0 {
		notices = append(notices, Notice{Message: InertMessage, Settings: idle})
	}
	return static, notices, nil
}

// misplaced names the settings that only the role which this node lacks would read.
func (b *Broker) misplaced() []Notice {
	var notice Notice
	switch {
	case !b.IsBroker:
		notice.Message = "these settings take effect on brokers, not on this controller"
		notice.Settings = []string{"default.replication.factor", "delete.topic.enable", "min.insync.replicas", "num.partitions"}
	case !b.IsController:
		notice.Message = "these settings take effect on controllers, not on this broker"
		notice.Settings = []string{"auto.leader.rebalance.enable", "balancer.dead.broker.timeout.ms", "balancer.drained.brokers", "balancer.enable", "balancer.partitions",
			"leader.imbalance.check.interval.seconds", "unclean.leader.election.enable"}
	}
	notice.Settings = slices.DeleteFunc(notice.Settings, func(name string) bool { return !b.IsSet(name) })
	if len(notice.Settings) == 0 {
		return nil
	}
	return []Notice{notice}
}

// Inert returns, in order, the names among settings that are accepted but have no meaning in weir.
func Inert(scope Scope, settings map[string]string) []string {
	var names []string
	for name := range settings {
		if s := tables[scope].find(name); s != nil && s.class == inert {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func unknownSetting(scope Scope, name string) error {
	nearest, _ := tables[scope].nearest(strings.ToLower(name))
	return fmt.Errorf("unknown %s setting %.200q; the nearest is %s", scope, name, nearest)
}

var errZooKeeper = errors.New(`zookeeper.connect is set, but weir keeps metadata in etcd. Replace it with these lines, listing the same one or three nodes as voters on every node:
  process.roles=broker,controller
  controller.quorum.voters=1@host1:9093,2@host2:9093,3@host3:9093
  controller.listener.names=CONTROLLER
  listeners=PLAINTEXT://:9092,CONTROLLER://:9093`)
