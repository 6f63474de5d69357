package replication

import "github.com/weirmq/weir/security/acl"

// Restrict limits the fetch to some topics. The rest get TOPIC_AUTHORIZATION_FAILED, whoever added
// them to the session and whenever. Call it before the first Poll.
func (f *Fetch) Restrict(readable acl.View) {
	if s := f.session; s != nil && s.readable != readable {
		s.readable, s.checkedVersion = readable, 0
	}
}

// dropForbidden detaches the entries that the reader has lost the right to, so that their next
// look goes through find. Until the ACLs or the reader change, it does nothing.
func (f *Fetch) dropForbidden() {
	s := f.session
	version := s.readable.Version()
	if version == s.checkedVersion {
		return
	}
	s.checkedVersion, f.measured = version, false
	for _, topic := range s.topics {
		if topic.knownAs == "" || s.readable.Includes(topic.knownAs) {
			continue
		}
		for _, e := range topic.partitions {
			e.watch(nil)
			s.enqueue(e)
		}
	}
}
