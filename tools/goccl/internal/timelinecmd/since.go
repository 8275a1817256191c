package timelinecmd

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/goccl/goccl/tools/goccl/internal/timeflag"
	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
	"github.com/goccl/goccl/tools/goccl/internal/units"
)

// since is the flag --since.
type since struct {
	text string
	from func(*trace.Run) float64 // nil if it was not given
}

// layouts are the accepted forms of an absolute time. A time without a zone is local.
var layouts = []string{time.RFC3339, "2006-01-02 15:04:05 Z07:00", "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly}

func micro(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func (s *since) Set(text string) error {
	s.text = text
	var d timeflag.Value
	length, fromStart := strings.CutPrefix(strings.ReplaceAll(text, " ", ""), "+")
	if err := d.Set(length); err == nil && d >= 0 {
		s.from = func(run *trace.Run) float64 { return run.To - micro(time.Duration(d)) }
		if fromStart {
			s.from = func(*trace.Run) float64 { return micro(time.Duration(d)) }
		}
		return nil
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			s.from = func(run *trace.Run) float64 { return micro(t.Sub(run.Began())) }
			return nil
		}
	}
	return errors.New("want 10m for the trace's last ten minutes, +30s for all after its first 30 seconds, or a time such as 2026-01-31T09:30:00Z")
}

func (s *since) String() string { return s.text }
func (*since) Type() string     { return "when" }

func (s *since) apply(run *trace.Run) error {
	if s.from == nil {
		return nil
	}
	from := s.from(run)
	if from > run.To {
		return fmt.Errorf("--since %s is after the trace's end at %s (%s)", s.text, run.Time(run.To).Format(time.RFC3339), units.Moment(run.To))
	}
	run.Since(from)
	return nil
}
