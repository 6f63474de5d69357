package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// rootLogger is the only entry of the broker-logger resource: a node has one level.
const rootLogger = "root"

var logLevels = map[string]zapcore.Level{
	"TRACE": zapcore.DebugLevel, "DEBUG": zapcore.DebugLevel, "INFO": zapcore.InfoLevel,
	"WARN": zapcore.WarnLevel, "ERROR": zapcore.ErrorLevel, "FATAL": zapcore.FatalLevel,
}

func (n *Node) describeLogLevel() config.Entry {
	return config.Entry{
		Name: rootLogger, Value: new(min(n.log.Level(), zapcore.FatalLevel).CapitalString()), Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig,
		Doc: "The least severe messages that are logged, until the node restarts.",
	}
}

func (n *Node) alterLogLevel(changes []config.Change, validateOnly bool) error {
	if len(changes) == 0 {
		return nil
	}
	for _, change := range changes {
		if change.Name != rootLogger {
			return protocol.Errorf(kerr.InvalidConfig, "there is no logger %.200q; weir has only %s", change.Name, rootLogger)
		}
	}
	if len(changes) > 1 || changes[0].Op != config.OpSet || changes[0].Value == nil {
		return protocol.Errorf(kerr.InvalidRequest, "the level of %s can only be set, once in a request", rootLogger)
	}
	level, known := logLevels[*changes[0].Value]
	if !known {
		return protocol.Errorf(kerr.InvalidConfig, "%.40q is not one of TRACE, DEBUG, INFO, WARN, ERROR, FATAL", *changes[0].Value)
	}
	core, adjustable := n.log.Core().(interface{ SetLevel(zapcore.Level) })
	if !adjustable {
		return protocol.Errorf(kerr.InvalidRequest, "the program that embeds this node controls its log level")
	}
	if !validateOnly {
		core.SetLevel(level)
	}
	return nil
}
