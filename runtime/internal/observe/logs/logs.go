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

// The subsystems.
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

// Settings are the values of GOCCL_DEBUG and its kin.
type Settings struct {
	Debug         string
	Subsystems    []string
	SubsystemsSet bool // the user has set Subsystems
	File          string
}

// Log is immutable, and safe from any goroutine. The nil Log is silent.
type Log struct {
	quiet, version, trace bool
	subsystems            []string // that log at INFO
	file                  string
	attrs                 []slog.Attr
}

// New opens no file until something is logged.
func New(s Settings, attrs ...slog.Attr) *Log {
	l := &Log{quiet: s.Debug == "NONE", trace: s.Debug == "TRACE", file: s.File, attrs: attrs}
	switch s.Debug {
	case "VERSION":
		l.version = true
	case "GRAPH":
		l.version, l.subsystems = true, []string{string(Graph)}
	case "INFO", "TRACE":
		if l.version, l.subsystems = true, s.Subsystems; l.trace && !s.SubsystemsSet {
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

// WarnEnabled reports whether warnings show.
func (l *Log) WarnEnabled() bool { return l != nil && !l.quiet }

// Warn logs a warning. Its callers see to it that each comes once.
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

var toldVersion atomic.Bool

// Version logs the release, once in a process.
func (l *Log) Version() {
	if l != nil && l.version && !toldVersion.Swap(true) {
		l.write(slog.LevelInfo, "version "+version.Release)
	}
}

// Logger, if not nil, takes all records.
var Logger atomic.Pointer[slog.Logger]

func (l *Log) write(level slog.Level, text string, attrs ...slog.Attr) {
	ctx := context.Background()
	// The default logger's level is not asked below INFO, or TRACE would never show.
	handler, asked := slog.Default().Handler(), max(level, slog.LevelInfo)
	if logger := Logger.Load(); logger != nil {
		handler, asked = logger.Handler(), level
	} else if file := open(l.file); file != nil {
		handler = file
	}
	if handler.Enabled(ctx, asked) {
		record := slog.NewRecord(time.Now(), level, "goccl: "+text, 0)
		record.AddAttrs(l.attrs...)
		record.AddAttrs(attrs...)
		_ = handler.Handle(ctx, record) // there is nowhere to report it
	}
}

var (
	opening sync.Mutex
	files   = map[string]slog.Handler{} // by pattern; nil for one that could not be opened
)

// open returns nil for no file. A file stays open for as long as the process runs.
func open(pattern string) slog.Handler {
	if pattern == "" {
		return nil
	}
	opening.Lock()
	defer opening.Unlock()
	if handler, tried := files[pattern]; tried {
		return handler
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	path := strings.NewReplacer("%%", "%", "%h", host, "%p", strconv.Itoa(os.Getpid())).Replace(pattern)
	// Ranks may share the file, so it is never truncated.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if files[pattern] = nil; err != nil {
		slog.Warn(fmt.Sprintf("goccl: logging here, since %s cannot be used: %v", param.DebugFile, err))
	} else {
		files[pattern] = slog.NewTextHandler(filesize.Appender{File: file}, &slog.HandlerOptions{Level: slog.LevelDebug})
	}
	return files[pattern]
}
