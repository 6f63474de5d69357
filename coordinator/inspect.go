package coordinator

// Inspect shows each serving machine to look, and returns how many shards are led but not serving.
// It never waits for a commit, so look may see state that a change of leader would undo: it is for
// metrics, not for replies. look must change nothing.
func (r *Runtime[M]) Inspect(look func(M)) (unavailable int) {
	r.eachShard(func(s *shard[M]) {
		s.lock()
		defer s.unlock()
		if s.phase == serving {
			look(s.machine)
		} else {
			unavailable++
		}
	})
	return unavailable
}
