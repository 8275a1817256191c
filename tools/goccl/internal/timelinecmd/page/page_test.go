package page

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/tools/goccl/internal/timelinecmd/trace"
)

func TestTooManyEventsAreRefused(t *testing.T) {
	lane := &trace.Lane{Calls: make([]trace.Call, 1000)}
	run := &trace.Run{Lanes: slices.Repeat([]*trace.Lane{lane}, maxEvents/1000+1)}
	var out bytes.Buffer
	if err := Write(&out, run, nil); err == nil || !strings.Contains(err.Error(), "--since") || out.Len() > 0 {
		t.Errorf("got %v after %d bytes", err, out.Len())
	}
}
