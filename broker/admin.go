package broker

import (
	"context"
	"iter"
	"time"
)

// adminContext bounds a change of metadata by the request's timeout, or by request.timeout.ms if it has none.
func (n *Node) adminContext(c *call, timeoutMillis int32) (context.Context, context.CancelFunc) {
	if timeoutMillis <= 0 {
		return context.WithTimeout(c.ctx, n.static.RequestTimeout)
	}
	return context.WithTimeout(c.ctx, time.Duration(timeoutMillis)*time.Millisecond)
}

// distinct yields the first item with each key, in order, and whether a later item has that key too.
func distinct[T any, K comparable](items []T, key func(*T) K) iter.Seq2[*T, bool] {
	return func(yield func(*T, bool) bool) {
		counts := make(map[K]int, len(items))
		for i := range items {
			counts[key(&items[i])]++
		}
		for i := range items {
			k := key(&items[i])
			count := counts[k]
			delete(counts, k)
			if count > 0 && !yield(&items[i], count > 1) {
				return
			}
		}
	}
}
