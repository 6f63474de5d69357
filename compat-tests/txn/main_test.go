// Package txn_test checks transactions: on the wire, through real clients, and while processes die.
package txn_test

import (
	"testing"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
