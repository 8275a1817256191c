package comm

import (
	"log/slog"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/logs"
)

func logOf(values *config.Values, attrs ...slog.Attr) *logs.Log {
	return logs.New(logs.Settings{
		Debug: config.Get(values, param.Debug), File: config.Get(values, param.DebugFile),
		Subsystems: config.Get(values, param.DebugSubsys), Chosen: values.IsSet(string(param.DebugSubsys)),
	}, attrs...)
}
