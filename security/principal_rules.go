package security

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// PrincipalRules is ssl.principal.mapping.rules: the first rule that matches a subject names its user.
type PrincipalRules []principalRule

type principalRule struct {
	whole, part *regexp.Regexp // nil for DEFAULT
	template    string
	letterCase  string
}

var (
	// Kafka passes over whatever follows a rule's last slash, such as a further slash.
	ruleForm        = regexp.MustCompile(`^(?:DEFAULT\s*|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?)[^,]*)(?:,|$)`)
	replacementPart = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)
)

// ParsePrincipalRules reads a list of DEFAULT and RULE:pattern/replacement/[L|U].
func ParsePrincipalRules(text string) (rules PrincipalRules, err error) {
	for rest := cmp.Or(strings.TrimSpace(text), "DEFAULT"); ; {
		if rest = strings.TrimLeft(rest, ", \t\r\n"); rest == "" {
			return rules, nil
		}
		match := ruleForm.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%.80q must start with DEFAULT or RULE:pattern/replacement/", rest)
		}
		var rule principalRule
		if strings.HasPrefix(rest, "RULE:") {
			if rule.part, err = regexp.Compile(match[1]); err == nil {
				rule.whole, err = regexp.Compile(`^(?:` + match[1] + `)$`)
			}
			if err != nil {
				return nil, fmt.Errorf("%w; patterns are in RE2 syntax, which has no look-around or back-references", err)
			}
			rule.template, rule.letterCase = templateOf(match[2], rule.part.NumSubexp()), match[3]
		}
		rules, rest = append(rules, rule), rest[len(match[0]):]
	}
}

// templateOf turns Java's replacement into Go's. Java reads as many digits as name a group, and Kafka
// keeps a reference to a missing group as text.
func templateOf(replacement string, groups int) string {
	return replacementPart.ReplaceAllStringFunc(replacement, func(part string) string {
		switch {
		case part[0] == '\\':
			return strings.ReplaceAll(part[1:], "$", "$$")
		case strings.HasPrefix(part, "${"):
			return part
		}
		for end := len(part); end > 1; end-- {
			if group, err := strconv.Atoi(part[1:end]); err == nil && group <= groups {
				return fmt.Sprintf("${%d}%s", group, part[end:])
			}
		}
		return "$" + part
	})
}

// Apply returns the user's name, or "" if no rule gives one.
func (rules PrincipalRules) Apply(subject string) string {
	for _, rule := range rules {
		if rule.whole == nil {
			return subject
		}
		if !rule.whole.MatchString(subject) {
			continue
		}
		name := rule.part.ReplaceAllString(subject, rule.template)
		switch rule.letterCase {
		case "L":
			return strings.ToLower(name)
		case "U":
			return strings.ToUpper(name)
		}
		return name
	}
	return ""
}
