package etcd

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	serverconfig "go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"

	"github.com/weirmq/weir/security"
)

// etcd uses TLS toward a member only if that member's stored URL says https. Changing a stored URL
// takes a quorum, which nodes that all restart with a new secret would never get. So the URLs always
// say http, and the connections behind them are made by Secret.Dial. etcd has no option for that.

// unusableSource is an address that no machine has (RFC 5737). Dialling from it fails at once, which
// keeps a member silent until it has been rerouted.
const unusableSource = "192.0.2.0"

var errEtcdChanged = errors.New("this build's etcd keeps its connections in other fields than weir knows, so cluster.secret cannot secure them")

// newServer is etcdserver.NewServer for a member that dials with secret, unless that is nil.
func newServer(cfg serverconfig.ServerConfig, secret *security.Secret) (_ *etcdserver.EtcdServer, err error) {
	if secret == nil || secret.DialsPlain() {
		return etcdserver.NewServer(cfg)
	}
	own, joining := cfg.PeerURLs, !cfg.NewCluster
	cfg.PeerTLSInfo.LocalAddr = unusableSource
	if joining {
		// NewServer itself asks the other members for their list, so this once it needs https and files.
		dir := cfg.DataDir + ".keys"
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		if cfg.PeerTLSInfo, err = writeKeys(dir, secret); err != nil {
			return nil, err
		}
		cfg.PeerURLs = types.MustNewURLs(withScheme("https", own.StringSlice()))
		for name, urls := range cfg.InitialPeerURLsMap {
			cfg.InitialPeerURLsMap[name] = types.MustNewURLs(withScheme("https", urls.StringSlice()))
		}
	}
	server, err := etcdserver.NewServer(cfg)
	if err != nil {
		return nil, err
	}
	return server, reroute(server, own, joining, secret)
}

// reroute replaces the connections of a member that has not started.
func reroute(server *etcdserver.EtcdServer, own types.URLs, joining bool, secret *security.Secret) error {
	links, hasLinks := field(server, "r", "transport").(*rafthttp.Transport)
	cluster, hasCluster := server.Cluster().(*membership.RaftCluster)
	if !hasLinks || !hasCluster {
		return errEtcdChanged
	}
	links.Stop()
	links.URLs, links.TLSInfo = own, transport.TLSInfo{}
	if err := links.Start(); err != nil {
		return err
	}
	for _, found := range []any{field(links, "streamRt"), field(links, "pipelineRt"), field(server, "peerRt")} {
		client, ok := found.(*http.Transport)
		if !ok {
			return errEtcdChanged
		}
		client.CloseIdleConnections()
		client.Proxy = nil
		client.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, links.DialTimeout+time.Second)
			defer cancel()
			return secret.Dial(ctx, address)
		}
	}
	for _, m := range cluster.Members() {
		urls := withScheme("http", m.PeerURLs)
		if joining {
			cluster.UpdateRaftAttributes(m.ID, membership.RaftAttributes{PeerURLs: urls}, membership.ApplyV2storeOnly)
		}
		if m.ID == server.MemberID() {
			continue
		}
		if joining {
			links.AddRemote(m.ID, urls)
		}
		links.AddPeer(m.ID, urls)
	}
	return nil
}

// field returns an unexported field of the struct that root points to, or nil if there is none.
func field(root any, path ...string) any {
	value := reflect.ValueOf(root).Elem()
	for _, name := range path {
		if value.Kind() != reflect.Struct {
			return nil
		}
		value = value.FieldByName(name)
	}
	if !value.IsValid() {
		return nil
	}
	return reflect.NewAt(value.Type(), value.Addr().UnsafePointer()).Elem().Interface()
}

func withScheme(scheme string, urls []string) (changed []string) {
	for _, url := range urls {
		changed = append(changed, scheme+url[strings.Index(url, "://"):])
	}
	return changed
}

func writeKeys(dir string, secret *security.Secret) (transport.TLSInfo, error) {
	info := transport.TLSInfo{
		CertFile: filepath.Join(dir, "own.pem"), KeyFile: filepath.Join(dir, "own.pem"), TrustedCAFile: filepath.Join(dir, "accepted.pem"),
		ServerName: security.NodeName,
	}
	certificates := secret.Certificates()
	key, err := x509.MarshalPKCS8PrivateKey(certificates[0].PrivateKey)
	if err != nil {
		return info, err
	}
	own := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	var accepted []byte
	for i, certificate := range certificates {
		if accepted = append(accepted, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})...); i == 0 {
			own = append(own, accepted...)
		}
	}
	return info, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(info.KeyFile, own, 0o600), os.WriteFile(info.TrustedCAFile, accepted, 0o600))
}

// provedConn is a connection whose peer may have proved the secret.
type provedConn interface{ Proved() bool }

type provedKey struct{}

func noteProof(ctx context.Context, conn net.Conn) context.Context {
	proved, ok := conn.(provedConn)
	return context.WithValue(ctx, provedKey{}, ok && proved.Proved())
}

// withSecureMembers gives a member that joins over https the list in that form, which it compares with its own.
func withSecureMembers(next http.Handler, server *etcdserver.EtcdServer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/members" || r.Context().Value(provedKey{}) != true {
			next.ServeHTTP(w, r)
			return
		}
		members := server.Cluster().Members()
		for _, m := range members {
			m.PeerURLs = withScheme("https", m.PeerURLs)
		}
		w.Header().Set("X-Etcd-Cluster-ID", server.Cluster().ID().String())
		_ = json.NewEncoder(w).Encode(members) // If the joiner has gone, it tries again.
	})
}
