package coordinator

import (
	"regexp"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// maxPatternSize bounds the cost of compiling an expression, and of matching each byte against it.
const maxPatternSize = 4096

var errLongPattern = protocol.Errorf(kerr.InvalidRegularExpression,
	"the regular expression is longer than %d bytes, with counted repetitions written out", maxPatternSize)

// Pattern is a client's regular expression for whole names.
type Pattern struct{ longest *regexp.Regexp }

// CompilePattern accepts an RE2 expression that is not too costly to run.
func CompilePattern(expression string) (*Pattern, error) {
	if len(expression) > maxPatternSize {
		return nil, errLongPattern
	}
	if tree, err := syntax.Parse(expression, syntax.Perl); err == nil && expandedSize(tree) > maxPatternSize {
		return nil, errLongPattern
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, protocol.Errorf(kerr.InvalidRegularExpression, "the pattern is not an RE2 expression: %v", err)
	}
	compiled.Longest() // so that a name matches as a whole whenever it can
	return &Pattern{compiled}, nil
}

// Matches reports whether the pattern covers all of a name, which is not empty.
func (p *Pattern) Matches(name string) bool { return p.longest.FindString(name) == name }

func expandedSize(tree *syntax.Regexp) (size int) {
	for _, part := range tree.Sub {
		size += expandedSize(part)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpConcat:
		return size
	case syntax.OpRepeat:
		return size * max(tree.Min, tree.Max, 1)
	default:
		return size + 1
	}
}
