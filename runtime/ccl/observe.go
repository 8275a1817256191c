package ccl

import (
	"log/slog"

	"github.com/goccl/goccl/runtime/internal/logs"
)

// SetLogger sends this process's goccl records to l, instead of GOCCL_DEBUG_FILE or slog's
// default logger. nil undoes that. GOCCL_DEBUG still says which records are made.
func SetLogger(l *slog.Logger) { logs.Logger.Store(l) }
