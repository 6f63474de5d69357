package metrics

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/weirmq/weir/web"
)

// Endpoints says what the metrics listener serves, and to whom.
type Endpoints struct {
	Registry *Registry
	// Live and Ready return why the node should be restarted, and why it should get no clients. Anyone may read that.
	Live, Ready func() error
	// Secured says that the node's clients must prove who they are, so names and profiles need Token.
	Secured  bool
	Token    string
	Profiles bool
	Logger   *zap.Logger
}

// Handler serves /metrics, /healthz, /readyz and /debug/pprof/.
func (e Endpoints) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "weir serves /metrics, /healthz and /readyz here.")
	})
	mux.HandleFunc("GET /metrics", e.serveMetrics)
	mux.Handle("GET /healthz", probe(e.Live))
	mux.Handle("GET /readyz", probe(e.Ready))
	// The command line is left out, since --override can carry secrets.
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		mux.Handle("GET /debug/pprof/"+path, e.guardProfile(handler))
	}
	return mux
}

func (e Endpoints) trusts(r *http.Request) bool {
	if e.Token != "" {
		return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+e.Token)) == 1
	}
	// On loopback, a name other than localhost may be a web page's, rebound to this machine.
	return !e.Secured && (!web.OnLoopback(r) || web.NamesNoDomain(r))
}

func (e Endpoints) serveMetrics(w http.ResponseWriter, r *http.Request) {
	trusted := e.trusts(r)
	if !trusted && e.Token != "" && r.Header.Get("Authorization") != "" {
		askForToken(w)
		return
	}
	promhttp.HandlerFor(e.Registry.gatherer(trusted), promhttp.HandlerOpts{
		ErrorLog: zap.NewStdLog(e.Logger), ErrorHandling: promhttp.ContinueOnError,
	}).ServeHTTP(w, r)
}

func askForToken(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, "send the node's metrics.token as a bearer token", http.StatusUnauthorized)
}

func (e Endpoints) guardProfile(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !e.Profiles:
			http.Error(w, "profiles are off: set metrics.pprof.enable=true", http.StatusNotFound)
		case !e.trusts(r):
			askForToken(w)
		default:
			serve(w, r)
		}
	}
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
