package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// imageSecrets is where the apache/kafka image looks for the files that its TLS variables name.
const imageSecrets = "/etc/kafka/secrets"

var jaasFileOption = regexp.MustCompile(`-Djava\.security\.auth\.login\.config=+["']?([^\s"']+)`)

// readImageSecrets turns that image's variables for stores and their passwords into settings.
func readImageSecrets(given map[string]string) error {
	for _, pair := range [][2]string{
		{"ssl.keystore.filename", "ssl.keystore.location"}, {"ssl.truststore.filename", "ssl.truststore.location"},
		{"ssl.key.credentials", "ssl.key.password"}, {"ssl.keystore.credentials", "ssl.keystore.password"},
		{"ssl.truststore.credentials", "ssl.truststore.password"},
	} {
		variable, setting := pair[0], pair[1]
		value := strings.TrimSpace(given[variable])
		if delete(given, variable); value == "" {
			continue
		}
		if !filepath.IsAbs(value) {
			value = filepath.Join(imageSecrets, value)
		}
		if strings.HasSuffix(variable, ".credentials") {
			content, err := os.ReadFile(value)
			if err != nil {
				return fmt.Errorf("KAFKA_%s must name a file that holds the password: %w", strings.ToUpper(strings.ReplaceAll(variable, ".", "_")), errors.Unwrap(err))
			}
			value = strings.TrimPrefix(string(content), "\uFEFF")
		}
		given[setting] = value
	}
	return nil
}
