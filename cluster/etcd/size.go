package etcd

import "go.etcd.io/etcd/server/v3/storage"

// Size returns the bytes in the member's database file, how many of them are in use, and the size at
// which it refuses changes.
func (s *Server) Size() (file, inUse, quota int64) {
	if quota = s.etcd.Cfg.QuotaBackendBytes; quota == 0 {
		quota = storage.DefaultQuotaBytes
	}
	backend := s.etcd.Backend()
	return backend.Size(), backend.SizeInUse(), quota
}
