package config

import (
	"fmt"
	"slices"
	"strings"
)

// jvmVariables are read by Kafka's start-up scripts, and are not settings.
var jvmVariables = []string{
	"KAFKA_DEBUG", "KAFKA_GC_LOG_OPTS", "KAFKA_HEAP_OPTS", "KAFKA_HOME", "KAFKA_JMX_HOSTNAME", "KAFKA_JMX_OPTS", "KAFKA_JMX_PORT",
	"KAFKA_JVM_PERFORMANCE_OPTS", "KAFKA_LOG4J_LOGGERS", "KAFKA_LOG4J_OPTS", "KAFKA_OPTS", "KAFKA_TOOLS_LOG4J_LOGLEVEL", "KAFKA_VERSION",
}

var variableToName = strings.NewReplacer("___", "-", "__", "_", "_", ".")

// readEnviron maps variables to settings as the apache/kafka image does.
func readEnviron(environ []string) (map[string]string, []Notice, error) {
	given := map[string]string{}
	var ignored []string
	// Sorted, so that KAFKA_CLUSTER_ID beats CLUSTER_ID and KAFKA_LOGGER_LEVEL beats KAFKA_LOG4J_ROOT_LOGLEVEL.
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		variable, value, _ := strings.Cut(entry, "=")
		rest, isKafka := strings.CutPrefix(variable, "KAFKA_")
		switch {
		case variable == "CLUSTER_ID" && value != "":
			given["cluster.id"] = value
		case !isKafka:
		case variable == "KAFKA_LOG4J_ROOT_LOGLEVEL":
			given["logger.level"] = strings.NewReplacer("trace", "debug", "all", "debug", "fatal", "error", "off", "error").Replace(strings.ToLower(value))
		case variable == "KAFKA_OPTS" && jaasFileOption.MatchString(value):
			given["java.security.auth.login.config"] = jaasFileOption.FindStringSubmatch(value)[1]
		case slices.Contains(jvmVariables, variable):
			ignored = append(ignored, variable)
		case strings.HasPrefix(rest, "CFG_"):
			return nil, nil, fmt.Errorf("the variable %q is written for Bitnami's image; rename it to %q", variable, "KAFKA_"+strings.TrimPrefix(rest, "CFG_"))
		default:
			given[variableToName.Replace(strings.ToLower(rest))] = value
		}
	}
	if err := readImageSecrets(given); err != nil {
		return nil, nil, err
	}
	if len(ignored) == 0 {
		return given, nil, nil
	}
	return given, []Notice{{Message: "variables for the JVM have no effect in weir", Settings: ignored}}, nil
}
