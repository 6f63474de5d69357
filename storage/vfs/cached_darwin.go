package vfs

// Cached says no, since a direct read on macOS uses whatever the cache has.
func Cached(File, int64, int64) bool { return false }
