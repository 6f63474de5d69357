package config

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const plaintext = "PLAINTEXT"

func (b *Broker) readListeners(host machine) error {
	v := b.view()
	controllerNames := splitList(strings.ToUpper(v.get("controller.listener.names")))
	if len(controllerNames) == 0 {
		return errors.New("controller.listener.names is empty; name a listener or remove the setting")
	}
	b.defaultListeners(host, controllerNames[0])
	bound, err := parseListeners(v, "listeners")
	if err != nil {
		return err
	}
	advertised, err := parseListeners(v, "advertised.listeners")
	if err != nil {
		return err
	}
	if b.protocols, err = readProtocols(v, bound, controllerNames); err != nil {
		return err
	}
	if err := checkAddresses(bound, advertised, controllerNames); err != nil {
		return err
	}
	for _, l := range bound {
		public := l
		if given := findListener(advertised, l.Name); given != nil {
			public = *given
		} else if voter := b.ownVoter(); voter != nil && l.Name == controllerNames[0] {
			public.Host, public.Port = voter.Host, voter.Port
		}
		if public.Host == "" || isWildcard(public.Host) {
			public.Host = host.name
		}
		switch {
		case l.Name == controllerNames[0]:
			b.ControllerListener, b.AdvertisedControllerListener = &l, &public
		case slices.Contains(controllerNames, l.Name):
			return fmt.Errorf("listeners: %s is a second controller listener, and only %s is served; remove it", l.Name, controllerNames[0])
		default:
			b.Listeners, b.AdvertisedListeners = append(b.Listeners, l), append(b.AdvertisedListeners, public)
		}
	}
	if err := b.checkListenersFitRoles(controllerNames[0]); err != nil {
		return err
	}
	return b.readInterBrokerListener()
}

// defaultListeners keeps a node on loopback only while nothing says that others must reach it.
func (b *Broker) defaultListeners(host machine, controllerName string) {
	v := b.view()
	if v.isSet("listeners") {
		return
	}
	advertised := v.get("advertised.listeners")
	var defaults []string
	switch {
	case !b.IsBroker:
	case host.container && advertised != "": // as Kafka's image does
		defaults = splitList(listenerHost.ReplaceAllString(advertised, "://:$1"))
	case host.container && b.Alone():
		defaults = []string{"PLAINTEXT://:9092"}
		b.values.derived["advertised.listeners"] = "PLAINTEXT://localhost:9092"
	case advertised != "" || !b.Alone():
		defaults = []string{"PLAINTEXT://:9092"}
	default:
		return
	}
	hasController := slices.ContainsFunc(defaults, func(l string) bool { return strings.HasPrefix(strings.ToUpper(l), controllerName+":") })
	if voter := b.ownVoter(); voter != nil && !hasController {
		defaults = append(defaults, controllerName+"://:"+strconv.Itoa(voter.Port))
	}
	b.values.derived["listeners"] = strings.Join(defaults, ",")
}

func (b *Broker) checkListenersFitRoles(controllerName string) error {
	switch {
	case b.Alone() && b.ControllerListener != nil:
		return fmt.Errorf("listeners has the controller listener %s, but no cluster is named; %s, or remove that listener to run alone", controllerName, nameTheCluster)
	case !b.Alone() && b.IsController && b.ControllerListener == nil:
		return fmt.Errorf("a node with the controller role needs a controller listener; add %s://host:port to listeners", controllerName)
	case !b.IsController && b.ControllerListener != nil:
		return fmt.Errorf("listeners has the controller listener %s, but the node lacks the controller role; remove the listener or add the role", controllerName)
	case b.IsBroker && len(b.Listeners) == 0:
		return errors.New("a broker needs a listener for clients; add PLAINTEXT://host:port to listeners")
	case !b.IsBroker && len(b.Listeners) > 0:
		return fmt.Errorf("listeners has the client listener %s, but the node lacks the broker role; remove the listener or add the role", b.Listeners[0].Name)
	}
	return nil
}

func (b *Broker) readInterBrokerListener() error {
	v := b.view()
	name := strings.ToUpper(v.get("inter.broker.listener.name"))
	// PLAINTEXT is that setting's default, and so says nothing.
	switch protocol := strings.ToUpper(v.get("security.inter.broker.protocol")); {
	case protocol != plaintext && name != "" && b.IsBroker && b.protocols[name] != protocol:
		return fmt.Errorf("inter.broker.listener.name=%s does not use security.inter.broker.protocol=%s; remove one of the two", name, protocol)
	case protocol != plaintext && name == "":
		if name = protocol; b.IsBroker && findListener(b.Listeners, name) == nil {
			return fmt.Errorf("security.inter.broker.protocol=%s names no listener; set inter.broker.listener.name instead", name)
		}
	case name == "" && b.IsBroker && findListener(b.Listeners, plaintext) == nil:
		name = b.Listeners[0].Name
	case name == "":
		name = plaintext
	case b.IsBroker && findListener(b.Listeners, name) == nil:
		return fmt.Errorf("inter.broker.listener.name=%q is not a client listener; choose one from listeners", name)
	}
	b.InterBrokerListenerName = name
	return nil
}

var (
	listenerHost = regexp.MustCompile(`://[^,]*:(\d+)`)
	listenerForm = regexp.MustCompile(`^([\w.-]+)://(.*)$`)
	hostForm     = regexp.MustCompile(`^[\w.:%-]*$`)
)

func parseListeners(v view, name string) ([]Listener, error) {
	var listeners []Listener
	for _, item := range splitList(v.get(name)) {
		var l Listener
		match, ok := listenerForm.FindStringSubmatch(item), false
		if match != nil {
			l.Name = strings.ToUpper(match[1])
			l.Host, l.Port, ok = parseAddress(match[2])
		}
		if !ok {
			return nil, fmt.Errorf("%s: %q must have the form NAME://host:port", name, item)
		}
		if findListener(listeners, l.Name) != nil {
			return nil, fmt.Errorf("%s names %s twice; give each listener its own name", name, l.Name)
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

func parseAddress(address string) (host string, port int, ok bool) {
	host, portText, err := net.SplitHostPort(address)
	number, errPort := strconv.ParseUint(portText, 10, 16)
	return host, int(number), err == nil && errPort == nil && hostForm.MatchString(host)
}

func checkAddresses(bound, advertised []Listener, controllerNames []string) error {
	for i, l := range bound {
		for _, earlier := range bound[:i] {
			if l.Port != 0 && l.Port == earlier.Port && (l.Host == earlier.Host || l.Host == "" || earlier.Host == "") {
				return fmt.Errorf("listeners %s and %s share port %d; give each its own", earlier.Name, l.Name, l.Port)
			}
		}
	}
	for _, l := range advertised {
		if isWildcard(l.Host) {
			return fmt.Errorf("advertised.listeners: clients cannot connect to %s; give %s a name or address that they can reach", l.Host, l.Name)
		}
		if findListener(bound, l.Name) == nil && !slices.Contains(controllerNames, l.Name) {
			return fmt.Errorf("advertised.listeners has %s, but listeners does not; add it there or remove it", l.Name)
		}
	}
	return nil
}

// readProtocols returns the protocol of each listener in use.
func readProtocols(v view, bound []Listener, controllerNames []string) (map[string]string, error) {
	const mapName = "listener.security.protocol.map"
	known := []string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}
	protocols := map[string]string{}
	for _, item := range splitList(strings.ToUpper(v.get(mapName))) {
		name, protocol, _ := strings.Cut(item, ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		if _, repeated := protocols[name]; repeated || !slices.Contains(known, protocol) {
			return nil, fmt.Errorf("%s: %q must be a new NAME:PROTOCOL, with one of %s", mapName, item, strings.Join(known, ", "))
		}
		protocols[name] = protocol
	}
	inUse := []string{controllerNames[0]} // a broker dials it without listening on it
	for _, l := range bound {
		inUse = append(inUse, l.Name)
	}
	for _, name := range inUse {
		switch _, mapped := protocols[name]; {
		case mapped:
		case slices.Contains(known, name):
			protocols[name] = name
		case slices.Contains(controllerNames, name):
			protocols[name] = plaintext
		default:
			return nil, fmt.Errorf("listener %s has no protocol; add %s:PLAINTEXT, or another protocol, to %s", name, name, mapName)
		}
	}
	return protocols, nil
}

func (b *Broker) controllerListenerName() string {
	return splitList(strings.ToUpper(b.view().get("controller.listener.names")))[0]
}

func findListener(listeners []Listener, name string) *Listener {
	if i := slices.IndexFunc(listeners, func(l Listener) bool { return l.Name == name }); i >= 0 {
		return &listeners[i]
	}
	return nil
}

func isWildcard(host string) bool { return net.ParseIP(host).IsUnspecified() }
