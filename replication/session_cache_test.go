package replication

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security"
)

func TestOnlyItsOwnerCanUseOrCloseASession(t *testing.T) {
	r := newRig(t, 1, nil)
	own := r.openSession(0)
	asStranger := func(epoch int32) *kmsg.FetchResponse {
		req := *own
		req.SessionEpoch = epoch
		fetch := r.nodes[1].BeginFetch(&req, security.Principal{Type: "User", Name: "stranger"}, false, r.now)
		fetch.Poll(r.now)
		return r.finish(fetch)
	}
	if resp := asStranger(own.SessionEpoch); resp.ErrorCode != kerr.FetchSessionIDNotFound.Code {
		t.Fatalf("a stranger got %+v", resp)
	}
	asStranger(0)
	asStranger(sessionlessEpoch)
	if resp := r.consume(1, own); resp.ErrorCode != 0 || resp.SessionID != own.SessionID {
		t.Fatalf("its owner got %+v", resp)
	}
}
