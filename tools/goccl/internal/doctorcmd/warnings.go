package doctorcmd

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var variableName = regexp.MustCompile(`(?i:goccl)_|[A-Z]_[A-Z]`)

// warnings turns the library's logged warnings into findings, except those that repeat a finding.
func (s *settings) warnings() (found []finding) {
	for _, text := range s.logged.take() {
		switch {
		case slices.ContainsFunc(s.findings, func(f finding) bool { return strings.Contains(text, f.Text) }):
		case variableName.MatchString(text):
			found = append(found, settingsCheck.problem(levelWarning, fixSetting, "%s", text))
		default:
			found = append(found, initCheck.problem(levelWarning, "fix the cause that it names; each job would warn of it", "%s", text))
		}
	}
	return found
}

// warningLog is a slog.Handler that keeps warnings.
type warningLog struct {
	mu    sync.Mutex
	texts []string
}

func (*warningLog) Enabled(_ context.Context, l slog.Level) bool { return l >= slog.LevelWarn }

func (w *warningLog) WithAttrs([]slog.Attr) slog.Handler { return w }

func (w *warningLog) WithGroup(string) slog.Handler { return w }

func (w *warningLog) Handle(_ context.Context, r slog.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts = append(w.texts, strings.TrimPrefix(r.Message, "goccl: "))
	return nil
}

func (w *warningLog) take() (texts []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	texts, w.texts = w.texts, nil
	return texts
}
