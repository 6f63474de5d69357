package config

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// NoAddress turns an HTTP listener off.
const NoAddress = "none"

// Web configures the node's HTTP listeners.
type Web struct {
	MetricsAddress  string `setting:"metrics.address"`
	MetricsToken    string `setting:"metrics.token"`
	MetricsMaxNames int    `setting:"metrics.max.names"`
	Profiles        bool   `setting:"metrics.pprof.enable"`

	ConsoleAddress  string   `setting:"console.address"`
	ConsoleListener string   `setting:"console.listener.name"`
	ConsoleHosts    []string `setting:"console.allowed.hosts"`
}

func webSettings() []*setting {
	return []*setting{
		httpAddress("metrics.address", "127.0.0.1:9404", "Where /metrics, /healthz and /readyz are served."),
		row("metrics.token", password, null, "The bearer token that shows a scrape the names of topics and groups. Without one, a secured node shows them to nobody."),
		row("metrics.max.names", integer, "500", "Most topics, and most pairs of group and topic, that get series of their own.").between(0, 100000),
		row("metrics.pprof.enable", boolean, "false", "Serves Go's profiles under /debug/pprof/ at metrics.address, to those who may see names."),
		httpAddress("console.address", "127.0.0.1:9480", "Where a broker serves the web console."),
		row("console.listener.name", text, null, "The listener through which the console reaches the cluster. Unless set, it is one with SASL if there is one, and otherwise the inter-broker listener."),
		row("console.allowed.hosts", list, "", "Names under which browsers may open the console, besides localhost and IP addresses.").
			where("a list of host names, without scheme or port", func(value string) bool { return !strings.ContainsAny(value, ":/*") }),
	}
}

func httpAddress(name, initial, doc string) *setting {
	return row(name, text, initial, doc+" Unless set, a free port is used if this one is taken.").
		where("host:port, or "+NoAddress, func(value string) bool {
			_, port, err := net.SplitHostPort(value)
			if err == nil {
				_, err = strconv.ParseUint(port, 10, 16)
			}
			return err == nil || value == NoAddress
		})
}

// UsesPortOf reports whether a listener of this node or a voter has the port of address.
func (b *Broker) UsesPortOf(address string) bool {
	has := func(port int) bool { return strings.HasSuffix(address, ":"+strconv.Itoa(port)) }
	return slices.ContainsFunc(b.Listeners, func(l Listener) bool { return has(l.Port) }) ||
		slices.ContainsFunc(b.Voters, func(v Voter) bool { return has(v.Port) }) ||
		b.ControllerListener != nil && has(b.ControllerListener.Port)
}

// Web returns the settings of the HTTP listeners.
func (b *Broker) Web() (settings Web) {
	b.view().fill(&settings)
	return settings
}
