package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const aclCount = 10_000

var (
	// loadLogin is no super user, so each of its requests is checked against the ACLs.
	loadLogin  = harness.Login{Listener: harness.SASLListener, Mechanism: "SCRAM-SHA-256", User: "alice"}
	adminLogin = harness.Login{Listener: harness.MTLSListener, User: harness.Admin}

	// securedAt maps an address at which the load must log in to its cluster.
	securedAt sync.Map
)

// securedThroughput measures each shape on one node that has TLS, SCRAM and ACLs.
func (b *bench) securedThroughput() (err error) {
	if err := b.fleet.retireAll(); err != nil {
		return err
	}
	b.secured = true
	defer func() { b.secured, err = false, errors.Join(err, b.fleet.retireAll()) }()
	contenders, err := b.contenders(1, b.rivals()...)
	if err != nil {
		return err
	}
	for _, s := range b.shapes {
		r, err := b.saturateAll(s.name+", secured", s, sidesOf(contenders, asShipped))
		if err != nil {
			return err
		}
		b.report(r.row(s.name+", secured", asShipped, perCPUSecond, times(2)))
	}
	return nil
}

func launchContender(options harness.Options, secured bool) (*contender, error) {
	if !secured {
		cluster, err := harness.Launch(options)
		return &contender{Cluster: cluster}, err
	}
	options.Props["ssl.cipher.suites"] = "TLS_AES_128_GCM_SHA256" // Java would choose a dearer one than Go.
	s, err := harness.LaunchSecured(options)
	if err != nil {
		return nil, err
	}
	return &contender{Cluster: s.Cluster, secured: s}, nil
}

// start runs the cluster. The nodes of a secured one then have their SASL listeners as their addresses.
func (c *contender) start() error {
	if c.secured == nil {
		return c.Start()
	}
	if err := c.secured.Start(); err != nil {
		return err
	}
	for i, addr := range c.secured.Addrs(loadLogin.Listener) {
		c.Nodes[i].Addr = addr
		securedAt.Store(addr, c.secured)
	}
	client, err := kgo.NewClient(c.adminOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	created, err := manyACLs().RequestWith(context.Background(), client)
	if err != nil {
		return err
	}
	for _, result := range created.Results {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return err
		}
	}
	return nil
}

// manyACLs lets the load use the benchmark's topics. The rest are for a thousand other users and
// their topics, one in ten by prefix.
func manyACLs() *kmsg.CreateACLsRequest {
	request := new(kmsg.CreateACLsRequest)
	for i := range aclCount {
		acl := kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: fmt.Sprint("team", i), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: fmt.Sprint("User:service", i%1000), Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		if i%10 == 0 {
			acl.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		}
		if i == 0 {
			acl.ResourceName, acl.Principal = "bench", "User:"+loadLogin.User
		}
		request.Creations = append(request.Creations, acl)
	}
	return request
}

func (c *contender) adminOptions() []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(c.Addrs()...), kgo.RequestTimeoutOverhead(harness.Patience)}
	if c.secured != nil {
		options = append(options, c.secured.FranzGo(adminLogin)...)
	}
	return options
}

// logIn does TLS and SCRAM on a new connection, if its address demands them.
func logIn(conn *harness.Conn, addr string) error {
	found, ok := securedAt.Load(addr)
	if !ok {
		return nil
	}
	s := found.(*harness.Secured)
	config := s.TLS(loadLogin)
	config.DynamicRecordSizingDisabled = true // as in Java and OpenSSL
	conn.Conn = tls.Client(conn.Conn, config)
	session, message, err := s.SASL(loadLogin).Authenticate(context.Background(), addr)
	if err == nil {
		_, err = conn.RoundTrip(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: loadLogin.Mechanism})
	}
	for done := false; !done && err == nil; {
		var reply kmsg.Response
		if reply, err = conn.RoundTrip(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: message}); err == nil {
			done, message, err = session.Challenge(reply.(*kmsg.SASLAuthenticateResponse).SASLAuthBytes)
		}
	}
	return err
}
