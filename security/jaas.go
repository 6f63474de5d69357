package security

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LoginModule is one entry of a JAAS configuration.
type LoginModule struct {
	Class   string
	Options map[string]string
}

// ParseJAAS reads a value of sasl.jaas.config: entries of the form `Class flag name="value" ...;`.
// Its errors give positions and never text, which may be a password.
func ParseJAAS(text string) ([]LoginModule, error) {
	p := jaasParser{text: text}
	p.advance()
	modules := p.modules(jaasEnd)
	if p.err == nil && len(modules) == 0 {
		return nil, errors.New("it names no login module")
	}
	return modules, p.err
}

// ParseJAASFile reads a JAAS file: sections of the form `Name { entries };`.
func ParseJAASFile(text string) (map[string][]LoginModule, error) {
	p := jaasParser{text: strings.TrimPrefix(text, "\uFEFF")}
	sections := map[string][]LoginModule{}
	for p.advance(); p.kind != jaasEnd; {
		if _, repeated := sections[p.value]; repeated {
			p.fail("a section that is not yet in the file")
		}
		name := p.take(jaasValue, "a section's name")
		p.take('{', "{")
		sections[name] = p.modules('}')
		p.take('}', "}")
		p.take(';', "; after }")
	}
	return sections, p.err
}

// The kinds of token, besides the punctuation that stands for itself.
const (
	jaasEnd   = 0
	jaasValue = 'v'
)

var (
	jaasBlank  = regexp.MustCompile(`^(?:[\x00- ]+|//[^\r\n]*|/\*(?s:.*?)\*/)*`)
	jaasToken  = regexp.MustCompile(`^(?:[{};=]|"(?:\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])*'|[\w$*.\x{80}-\x{10FFFF}-]+)`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// jaasParser looks one token ahead. After an error it sees only the end.
type jaasParser struct {
	text      string
	at, after int // where the token starts and ends
	kind      byte
	value     string
	err       error
}

func (p *jaasParser) modules(until byte) (modules []LoginModule) {
	for p.kind != until && p.kind != jaasEnd {
		module := LoginModule{Class: p.take(jaasValue, "a login module's class"), Options: map[string]string{}}
		const flags = "required, requisite, sufficient or optional"
		if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(p.value)) {
			p.fail(flags)
		}
		p.take(jaasValue, flags)
		for p.kind == jaasValue {
			name := p.take(jaasValue, "an option's name")
			p.take('=', "= after an option's name")
			module.Options[name] = p.take(jaasValue, "an option's value")
		}
		p.take(';', "an option, or the ; that ends the entry")
		modules = append(modules, module)
	}
	return modules
}

func (p *jaasParser) take(kind byte, expected string) string {
	if p.kind != kind {
		p.fail(expected)
	}
	value := p.value
	p.advance()
	return value
}

func (p *jaasParser) advance() {
	p.kind, p.value = jaasEnd, ""
	if p.err != nil {
		return
	}
	p.at = p.after + len(jaasBlank.FindString(p.text[p.after:]))
	token := jaasToken.FindString(p.text[p.at:])
	p.after = p.at + len(token)
	switch {
	case p.at == len(p.text):
	case token == "":
		p.fail("a word, or a value between quotes on one line")
	case token[0] == '"' || token[0] == '\'':
		p.kind, p.value = jaasValue, jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], unescapeJAAS)
	case strings.Contains("{};=", token):
		p.kind = token[0]
	default:
		p.kind, p.value = jaasValue, token
	}
}

// unescapeJAAS follows Java's StreamTokenizer.
func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}

func (p *jaasParser) fail(expected string) {
	if p.err == nil {
		before := p.text[:p.at]
		p.err = fmt.Errorf("line %d, column %d: expected %s", 1+strings.Count(before, "\n"), len(before)-strings.LastIndex(before, "\n"), expected)
	}
	p.kind, p.value = jaasEnd, ""
}
