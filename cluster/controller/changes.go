package controller

// Ruling reports whether this node is the controller.
func (n *Node) Ruling() bool { return n.reign.Load() != nil }
