// Package release says which build of weir is running.
package release

import "runtime/debug"

// name is set by packaging/dist, through the linker.
var name string

// Version is the release, or else the tag or commit that the Go toolchain stamped into the binary.
func Version() string {
	if name != "" {
		return name
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel"
}
