package broker

import (
	"fmt"
	"regexp"
	"runtime/debug"

	"go.uber.org/zap"
)

// inSharedState matches a stack that passes through a layer whose state outlives the request.
var inSharedState = regexp.MustCompile(`(?m)^\S+/weir/(cluster|coordinator|replication|storage)[./]`)

// containPanic, when deferred, turns a panic into the error that ends one connection. A panic that
// may have left shared state half changed still ends the process: serving on could acknowledge
// what is not true, while a restart rebuilds that state from disk.
func (n *Node) containPanic(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	stack := debug.Stack()
	if inSharedState.Match(stack) {
		panic(cause)
	}
	n.log.Error("a request met a bug in weir; closing its connection", zap.Any("panic", cause), zap.ByteString("stack", stack))
	*err = hangUp{fmt.Errorf("panic: %v", cause)}
}
