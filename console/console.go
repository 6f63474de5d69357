// Package console is the web console: static pages, and an API that asks the cluster as an ordinary
// client does. It holds no right of its own, and changes nothing.
package console

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/weirmq/weir/web"
)

//go:embed assets
var assets embed.FS

// contentPolicy lets a page load only this server's files, and makes the browser refuse to turn any string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// apiHeader must be on every API request. A page of another origin can send it only if we agree, which we never do.
const apiHeader = "X-Weir-Console"

// contentTypes spares the console the machine's own table, by which a browser may refuse a script.
var contentTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

// Options say how the console reaches its cluster, and who may use it.
type Options struct {
	Server string // a broker's advertised address
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// Mechanisms are the SASL mechanisms to sign in with. With none, everyone is anonymous.
	Mechanisms []string
	// Refusal, if set, is why nobody can use the console.
	Refusal string
	// Hosts are the names, besides localhost and IP addresses, that browsers may know the console by.
	Hosts  []string
	Logger *zap.Logger
}

// Console is an http.Handler. It connects to nothing until someone uses it.
type Console struct {
	options  Options
	mux      *http.ServeMux
	sessions *sessions
	// Every question takes a turn, so that browsers cannot take much of the node's memory.
	turns, scanTurns chan struct{}
}

// New returns a console, which the caller closes once it serves no more.
func New(options Options) *Console {
	c := &Console{
		options: options, mux: http.NewServeMux(), sessions: newSessions(options),
		turns: make(chan struct{}, 8), scanTurns: make(chan struct{}, 2),
	}
	files, err := fs.Sub(assets, "assets")
	if err != nil {
		panic(err)
	}
	c.mux.Handle("GET /", http.FileServerFS(files))
	c.route()
	return c
}

// Close ends every session. A nil console has none.
func (c *Console) Close() {
	if c != nil {
		c.sessions.close()
	}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	if kind := contentTypes[path.Ext(r.URL.Path)]; kind != "" {
		header.Set("Content-Type", kind)
	}
	switch {
	case !c.knownAs(r):
		http.Error(w, "The console answers only to localhost and IP addresses. To use this name, add it to console.allowed.hosts.", http.StatusMisdirectedRequest)
	case strings.HasPrefix(r.URL.Path, "/api/") && !fromOwnPage(r):
		http.Error(w, "The API answers only the console's own pages.", http.StatusForbidden)
	default:
		c.mux.ServeHTTP(w, r)
	}
}

// knownAs defeats DNS rebinding, by which a stranger's page becomes same-origin under its own name.
func (c *Console) knownAs(r *http.Request) bool {
	return web.NamesNoDomain(r) || slices.ContainsFunc(c.options.Hosts, func(host string) bool { return strings.EqualFold(host, web.Hostname(r)) })
}

func fromOwnPage(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return r.Header.Get(apiHeader) != "" && (site == "" || site == "same-origin")
}
