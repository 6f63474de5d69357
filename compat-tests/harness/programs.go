package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// The functions here build commands for Run, Background, Output and Spawn. If a download or a
// compilation fails, starting the command returns that error.

// quickJVM trades peak speed for start-up time. The heap's limit is that of Kafka's own scripts: a broker
// with less runs out after some thousand requests, and then stops answering.
var quickJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1G", "-XX:-UsePerfData"}

// StockJVM holds the flags of Kafka's own start script, for benchmarks.
var StockJVM = []string{
	"-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

const toolsPackage = "org.apache.kafka.tools."

// toolClasses maps those of Kafka's scripts that are used here to the classes they run.
var toolClasses = map[string]string{
	"kafka-acls":                   toolsPackage + "AclCommand",
	"kafka-broker-api-versions":    toolsPackage + "BrokerApiVersionsCommand",
	"kafka-cluster":                toolsPackage + "ClusterTool",
	"kafka-configs":                toolsPackage + "ConfigCommand",
	"kafka-console-consumer":       toolsPackage + "consumer.ConsoleConsumer",
	"kafka-console-producer":       toolsPackage + "ConsoleProducer",
	"kafka-console-share-consumer": toolsPackage + "consumer.ConsoleShareConsumer",
	"kafka-consumer-groups":        toolsPackage + "consumer.group.ConsumerGroupCommand",
	"kafka-consumer-perf-test":     toolsPackage + "ConsumerPerformance",
	"kafka-delete-records":         toolsPackage + "DeleteRecordsCommand",
	"kafka-dump-log":               toolsPackage + "DumpLogSegments",
	"kafka-features":               toolsPackage + "FeatureCommand",
	"kafka-get-offsets":            toolsPackage + "GetOffsetShell",
	"kafka-leader-election":        toolsPackage + "LeaderElectionCommand",
	"kafka-log-dirs":               toolsPackage + "LogDirsCommand",
	"kafka-metadata-quorum":        toolsPackage + "MetadataQuorumCommand",
	"kafka-producer-perf-test":     toolsPackage + "ProducerPerformance",
	"kafka-reassign-partitions":    toolsPackage + "reassign.ReassignPartitionsCommand",
	"kafka-server-start":           "kafka.Kafka",
	"kafka-share-groups":           toolsPackage + "consumer.group.ShareGroupCommand",
	"kafka-storage":                "kafka.tools.StorageTool",
	"kafka-topics":                 toolsPackage + "TopicCommand",
	"kafka-transactions":           toolsPackage + "TransactionsCommand",
	"kafka-verifiable-consumer":    toolsPackage + "VerifiableConsumer",
	"kafka-verifiable-producer":    toolsPackage + "VerifiableProducer",
	"client-compatibility-test":    toolsPackage + "ClientCompatibilityTest",
	"transactional-message-copier": toolsPackage + "TransactionalMessageCopier",
}

// Tool runs one of Kafka's scripts, named without ".sh".
func Tool(name string, args ...string) *exec.Cmd { return ToolWith(nil, name, args...) }

// ToolWith is Tool with JVM flags in place of the quick-starting ones.
func ToolWith(jvmFlags []string, name string, args ...string) *exec.Cmd {
	class, known := toolClasses[name]
	if !known {
		return &exec.Cmd{Args: []string{name}, Err: fmt.Errorf("no Kafka tool is called %q", name)}
	}
	return java(jvmFlags, "", class, args)
}

// Java runs programs/java/<class>.java with Kafka's jars.
func Java(class string, args ...string) *exec.Cmd {
	classes, err := JavaClasses()
	if err != nil {
		return &exec.Cmd{Args: []string{class}, Err: err}
	}
	return java(nil, classes, class, args)
}

// JavaClasses compiles programs/java, with every warning an error, and returns the class folder.
func JavaClasses() (string, error) {
	jars, err := kafkaClassPath()
	if err != nil {
		return "", err
	}
	sources, err := filepath.Glob(Path("programs", "java", "*.java"))
	if err != nil {
		return "", err
	}
	return Cached("classes", append([]string{Path("pom.xml")}, sources...), func(dir string) error {
		return javac(jars, dir, sources...)
	})
}

func java(jvmFlags []string, classes, class string, args []string) *exec.Cmd {
	classPath, err := kafkaClassPath()
	if err != nil {
		return &exec.Cmd{Args: []string{class}, Err: err}
	}
	if classes != "" {
		classPath += string(os.PathListSeparator) + classes
	}
	if jvmFlags == nil {
		archive, err := classArchive()
		if err != nil {
			return &exec.Cmd{Args: []string{class}, Err: err}
		}
		jvmFlags = slices.Concat(quickJVM, []string{"-XX:SharedArchiveFile=" + archive})
	}
	common := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath, class}
	return exec.Command("java", slices.Concat(jvmFlags, common, args)...)
}

// Python runs programs/python/<script>, unbuffered, with confluent-kafka installed.
func Python(script string, args ...string) *exec.Cmd {
	python, err := PythonBinary()
	if err != nil {
		return &exec.Cmd{Args: []string{script}, Err: err}
	}
	return exec.Command(python, append([]string{"-u", "-B", Path("programs", "python", script)}, args...)...)
}

// Kcat runs the kcat on the PATH.
func Kcat(args ...string) *exec.Cmd { return exec.Command("kcat", args...) }

// WeirCommand runs the weir binary, hiding the caller's KAFKA_* settings from it.
func WeirCommand(args ...string) *exec.Cmd {
	binary, err := WeirBinary()
	if err != nil {
		return &exec.Cmd{Args: []string{"weir"}, Err: err}
	}
	cmd := exec.Command(binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "KAFKA_") || strings.HasPrefix(variable, "CLUSTER_ID=")
	})
	return cmd
}

// WithInput gives a command its standard input.
func WithInput(cmd *exec.Cmd, input string) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}
