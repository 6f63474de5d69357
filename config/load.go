package config

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Sources are the places that settings come from, in rising precedence.
type Sources struct {
	File      string   // a properties file; empty for none
	Environ   []string // as os.Environ returns it
	Overrides []string // key=value
}

// Notice tells the operator about settings that were accepted but have no effect. It never holds their values.
type Notice struct {
	Warning  bool
	Message  string
	Settings []string
	Nearest  string // for an unknown setting, the known name most like it
}

// Load reads and validates a node's configuration. The notices are valid even if it fails.
func Load(sources Sources) (*Broker, []Notice, error) {
	host, err := inspectMachine(sources.Environ)
	if err != nil {
		return nil, nil, err
	}
	given := map[string]string{}
	if path := cmp.Or(sources.File, host.mountedFile); path != "" {
		if given, err = ReadProperties(path); err != nil {
			return nil, nil, fmt.Errorf("cannot read the configuration file: %w", err)
		}
	}
	fromEnviron, notices, err := readEnviron(sources.Environ)
	if err != nil {
		return nil, nil, err
	}
	maps.Copy(given, fromEnviron)
	for i, override := range sources.Overrides {
		name, value, ok := strings.Cut(override, "=")
		if !ok {
			return nil, notices, fmt.Errorf("--override number %d has no '='; write it as key=value", i+1)
		}
		given[strings.TrimSpace(name)] = value
	}
	if sources.File != "" && len(given) == 0 {
		return nil, notices, fmt.Errorf("%s holds no settings; fill it in, or name no file to run one node with the defaults", sources.File)
	}
	b, more, err := fromGiven(given, host)
	return b, append(notices, more...), err
}

// FromMap validates settings that a program supplies, where an unknown name is an error. nil gives the defaults.
func FromMap(settings map[string]string) (*Broker, error) {
	host, err := inspectMachine(nil)
	if err != nil {
		return nil, err
	}
	b, notices, err := fromGiven(settings, host)
	for _, notice := range notices {
		if notice.Nearest != "" {
			return nil, unknownSetting(ScopeBroker, notice.Settings[0])
		}
	}
	return b, err
}

func fromGiven(given map[string]string, host machine) (*Broker, []Notice, error) {
	static, notices, err := screen(given)
	if err != nil {
		return nil, notices, err
	}
	b, err := build(static, host)
	if err != nil {
		return nil, notices, err
	}
	return b, slices.Concat(notices, b.misplaced(), b.securityNotices()), nil
}

// ReadProperties reads a file in Java's properties syntax.
func ReadProperties(path string) (map[string]string, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	content, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The parser does not continue a line after a backslash and CRLF.
	parsed, err := loader.LoadBytes(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed.Map(), nil
}
