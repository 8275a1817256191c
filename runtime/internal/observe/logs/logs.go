// Package logs decides what is logged, and where.
package logs

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/runtime/internal/filesize"
)

// Subsystem is a choice of GOCCL_DEBUG_SUBSYS.
type Subsystem string

// These are the subsystems.
const (
	Init      Subsystem = "INIT"
	Coll      Subsystem = "COLL"
	P2P       Subsystem = "P2P"
	SHM       Subsystem = "SHM"
	Net       Subsystem = "NET"
	Graph     Subsystem = "GRAPH"
	Tuning    Subsystem = "TUNING"
	Env       Subsystem = "ENV"
	Alloc     Subsystem = "ALLOC"
	Bootstrap Subsystem = "BOOTSTRAP"
)

// Settings are the values of GOCCL_DEBUG, GOCCL_DEBUG_SUBSYS and GOCCL_DEBUG_FILE.
type Settings struct {
	Debug         string
	Subsystems    []string
	SubsystemsSet bool // whether the user has set Subsystems, which otherwise has its default
	File          string
}

// Log writes the messages that its settings enable. It is immutable, and safe from any goroutine. A nil Log is silent.
type Log struct {
	quiet, version, trace bool
	subsystems            []string // those that log at INFO
	file                  string
	attrs                 []slog.Attr
}

// New returns a Log that adds attrs to every record. It opens no file until something is logged.
func New(s Settings, attrs ...slog.Attr) *Log {
	l := &Log{quiet: s.Debug == "NONE", trace: s.Debug == "TRACE", file: s.File, attrs: attrs}
	switch s.Debug {
	case "VERSION":
		l.version = true
	case "GRAPH":
		l.version = true
		l.subsystems = []string{string(Graph)}
	case "INFO", "TRACE":
		l.version = true
		l.subsystems = s.Subsystems
		if l.trace && !s.SubsystemsSet {
			l.subsystems = append(slices.Clone(s.Subsystems), string(Coll), string(P2P))
		}
	}
	return l
}

// InfoEnabled reports whether a subsystem logs at INFO.
func (l *Log) InfoEnabled(s Subsystem) bool {
	return l != nil && slices.Contains(l.subsystems, string(s))
}

// TraceEnabled reports whether a subsystem logs at TRACE.
func (l *Log) TraceEnabled(s Subsystem) bool { return l.InfoEnabled(s) && l.trace }

// WarnEnabled reports whether warnings are logged.
func (l *Log) WarnEnabled() bool { return l != nil && !l.quiet }

// Warn logs a warning. It is up to the caller not to repeat one.
func (l *Log) Warn(text string) {
	if l.WarnEnabled() {
		l.write(slog.LevelWarn, text)
	}
}

// Infof logs at INFO.
func (l *Log) Infof(s Subsystem, format string, args ...any) {
	if l.InfoEnabled(s) {
		l.write(slog.LevelInfo, fmt.Sprintf(format, args...), slog.String("subsys", string(s)))
	}
}

// Tracef logs at TRACE, which is slog's debug level.
func (l *Log) Tracef(s Subsystem, format string, args ...any) {
	if l.TraceEnabled(s) {
		l.write(slog.LevelDebug, fmt.Sprintf(format, args...), slog.String("subsys", string(s)))
	}
}

var versionLogged atomic.Bool

// Version logs the release, once in a process.
func (l *Log) Version() {
	if l != nil && l.version && !versionLogged.Swap(true) {
		l.write(slog.LevelInfo, "version "+version.Release)
	}
}

// Logger is the logger that the program has chosen. If it is not nil, it gets all records.
var Logger atomic.Pointer[slog.Logger]

func (l *Log) write(level slog.Level, text string, attrs ...slog.Attr) {
	ctx := context.Background()
	handler, enabled := l.handler(ctx, level)
	if enabled {
		record := slog.NewRecord(time.Now(), level, "goccl: "+text, 0)
		record.AddAttrs(l.attrs...)
		record.AddAttrs(attrs...)
		_ = handler.Handle(ctx, record) // There is nowhere to report an error.
	}
}

// handler returns where a record goes, and whether that accepts its level.
func (l *Log) handler(ctx context.Context, level slog.Level) (handler slog.Handler, enabled bool) {
	if logger := Logger.Load(); logger != nil {
		return logger.Handler(), logger.Enabled(ctx, level)
	}
	if file := fileHandler(l.file); file != nil {
		return file, true
	}
	// The default logger drops debug records, so it is asked about INFO instead. Otherwise TRACE would never show.
	return slog.Default().Handler(), slog.Default().Enabled(ctx, max(level, slog.LevelInfo))
}

var (
	filesMu sync.Mutex
	files   = map[string]slog.Handler{} // by pattern; nil for one that could not be opened
)

// fileHandler returns the handler for a value of GOCCL_DEBUG_FILE, or nil if that is empty
// or cannot be opened. A file stays open for as long as the process runs.
func fileHandler(pattern string) slog.Handler {
	if pattern == "" {
		return nil
	}
	filesMu.Lock()
	defer filesMu.Unlock()
	if handler, tried := files[pattern]; tried {
		return handler
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	path := strings.NewReplacer("%%", "%", "%h", host, "%p", strconv.Itoa(os.Getpid())).Replace(pattern)
	// Ranks may share the file, so it is never truncated.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		files[pattern] = nil
		slog.Warn(fmt.Sprintf("goccl: logging here, since %s cannot be used: %v", param.DebugFile, err))
	} else {
		files[pattern] = slog.NewTextHandler(filesize.Appender{File: file}, &slog.HandlerOptions{Level: slog.LevelDebug})
	}
	return files[pattern]
}
