package differential

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// run is one script's visit to one cluster. A script panics when it cannot go on.
type run struct {
	side       *side
	prefix     string // starts every name; the same on both clusters
	node       int32  // where requests go, or 0 to route them
	ownOnly    bool
	conns      map[int32]*h.Conn
	pinned     map[kmsg.Key]int16
	transcript *transcript
}

func newPrefix() string { return "diff-" + rand.Text()[:8] + "-" }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func stopped(cause any, t *transcript) error {
	return fmt.Errorf("the script stopped after step %q: %v\n%s", t.labels[max(len(t.labels)-1, 0):], cause, debug.Stack())
}

// compare plays a script on both clusters at once and returns every field that differs.
func (p pair) compare(script func(*run)) (_ []mismatch, subject *transcript, _ error) {
	prefix := newPrefix()
	var reference *transcript
	var subjectErr, referenceErr error
	var wg sync.WaitGroup
	wg.Go(func() { subject, subjectErr = p.subject.play(prefix, script) })
	wg.Go(func() { reference, referenceErr = p.reference.play(prefix, script) })
	wg.Wait()
	if subjectErr != nil {
		return nil, nil, fmt.Errorf("on %s: %w", h.Target(), subjectErr)
	}
	if referenceErr != nil {
		return nil, nil, fmt.Errorf("on the reference: %w", referenceErr)
	}
	return subject.against(reference), subject, nil
}

func (r *run) name(short string) string { return r.prefix + short }

// at sends requests to one node, be it the right one or not.
func (r *run) at(node int32) *run {
	view := *r
	view.node = node
	return &view
}

// own drops from listings whatever other scripts have made.
func (r *run) own() *run {
	view := *r
	view.ownOnly = true
	return &view
}

// pin chooses the version of an API. The others go at the newest that clients use.
func (r *run) pin(key kmsg.Key, version int16) { r.pinned[key] = version }

func (r *run) version(key kmsg.Key) int16 {
	if version, ok := r.pinned[key]; ok {
		return version
	}
	if key == kmsg.AddPartitionsToTxn {
		return 3 // Later versions are for brokers.
	}
	return r.side.advertised[key].MaxVersion
}

func (r *run) until(what string, condition func() bool) {
	must(h.Poll(h.Patience, func() error {
		if condition() {
			return nil
		}
		return errors.New("still waiting for " + what)
	}))
}

// peek makes a request whose reply is not compared, at a version that no case has chosen.
func peek[R kmsg.Response](r *run, req h.Request[R]) R {
	req.SetVersion(r.side.advertised[kmsg.Key(req.Key())].MaxVersion)
	reply, err := r.begin(req, r.conn(req))()
	must(err)
	return reply.(R)
}

// verifying keeps transactional writes from overlapping. Kafka verifies those that arrive together in
// one batch, and then gives all of them the error that suits one's version.
var verifying sync.Mutex

func needsVerification(req kmsg.Request) bool {
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		return produce.TransactionID != nil
	}
	return req.Key() == kmsg.TxnOffsetCommit.Int16()
}

// ask makes a request and records the reply under a label. It returns once the request has had its
// whole effect.
func ask[R kmsg.Response](r *run, label string, req h.Request[R]) R {
	req.SetVersion(r.version(kmsg.Key(req.Key())))
	var reply kmsg.Response
	var err error
	r.until("a transaction to end", func() bool {
		if needsVerification(req) {
			verifying.Lock()
			defer verifying.Unlock()
		}
		reply, err = r.begin(req, r.conn(req))()
		return err != nil || !hasCode(reply, kerr.ConcurrentTransactions)
	})
	if err != nil {
		must(r.conn(req).Close())
		delete(r.conns, r.target(req))
	}
	reply = r.record(label, req, reply, err)
	r.settle(req)
	return reply.(R)
}

// start sends a request that waits for others, and returns the function that records its reply.
func start[R kmsg.Response](r *run, label string, req h.Request[R]) func() R {
	req.SetVersion(r.version(kmsg.Key(req.Key())))
	conn, err := h.Dial(r.side.addrs[r.target(req)])
	must(err)
	receive := r.begin(req, conn)
	return func() R {
		reply, err := receive()
		must(conn.Close())
		return r.record(label, req, reply, err).(R)
	}
}

// tell sends a request that gets no reply.
func (r *run) tell(req kmsg.Request) {
	req.SetVersion(r.version(kmsg.Key(req.Key())))
	r.begin(req, r.conn(req))
}

// record counts a closed connection as an answer, and gives the script an empty reply for it.
func (r *run) record(label string, req kmsg.Request, reply kmsg.Response, err error) kmsg.Response {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		r.transcript.note(label, "connection closed")
		return req.ResponseKind()
	}
	must(err)
	r.transcript.add(label, reply, r.ownOnly)
	return reply
}

// settle waits for what Kafka does after it has replied.
func (r *run) settle(req kmsg.Request) {
	routed := r.at(0)
	switch req := req.(type) {
	case *kmsg.CreateTopicsRequest, *kmsg.DeleteTopicsRequest, *kmsg.CreatePartitionsRequest, *kmsg.AlterConfigsRequest,
		*kmsg.IncrementalAlterConfigsRequest, *kmsg.AlterPartitionAssignmentsRequest, *kmsg.ElectLeadersRequest:
		routed.barrier()
	case *kmsg.EndTxnRequest:
		routed.awaitMarkers(req.TransactionalID)
	case *kmsg.InitProducerIDRequest:
		if req.TransactionalID != nil {
			routed.awaitMarkers(*req.TransactionalID)
		}
	}
}

func (r *run) awaitMarkers(transactionalID string) {
	r.until("the transaction's markers", func() bool {
		state := peek(r, describeTransactions(transactionalID)).TransactionStates[0].State
		return state != "PrepareCommit" && state != "PrepareAbort" && state != "PrepareEpochFence"
	})
}

func (r *run) target(req kmsg.Request) int32 {
	if r.node != 0 {
		return r.node
	}
	return r.side.route(req)
}

func (r *run) conn(req kmsg.Request) *h.Conn {
	node := r.target(req)
	if r.conns[node] == nil {
		conn, err := h.Dial(r.side.addrs[node])
		must(err)
		r.conns[node] = conn
	}
	return r.conns[node]
}

func (r *run) begin(req kmsg.Request, conn *h.Conn) func() (kmsg.Response, error) {
	correlationID, err := conn.Send(req)
	must(err)
	return func() (kmsg.Response, error) { return conn.Receive(req, correlationID) }
}
