package storage

// TakeCommitSignal reports whether Run would now start a commit. It is for a caller that runs Commit
// in Run's place, and must then do so.
func (s *Store) TakeCommitSignal() (wanted bool) {
	for _, d := range s.dirs {
		select {
		case <-d.journal.wake:
			wanted = true
		default:
		}
	}
	return wanted
}
