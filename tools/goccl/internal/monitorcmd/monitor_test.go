package monitorcmd

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/monitor"
)

// A job that hangs just as the command starts must be diagnosed within two seconds. So the poll
// that is printed must begin after the stall time, and must end in time even if a rank is silent.
func TestAHangIsReportedWithinTwoSeconds(t *testing.T) {
	for name, pollTime := range map[string]time.Duration{"all ranks answer": 0, "a rank is silent": tuning.AnswerTime.Duration()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				var lastPoll time.Duration
				poll := func(context.Context) ([]monitor.Job, error) {
					lastPoll = time.Since(began)
					time.Sleep(pollTime)
					return []monitor.Job{{ID: "j"}}, nil
				}
				if err := new(options).watch(t.Context(), poll, io.Discard); err != nil {
					t.Fatal(err)
				}
				if took := time.Since(began); lastPoll < tuning.StallTime.Duration() || took >= 2*time.Second {
					t.Errorf("the last poll began after %v, and the command took %v", lastPoll, took)
				}
			})
		})
	}
}
