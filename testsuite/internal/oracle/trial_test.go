package oracle

import (
	"context"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

func TestPlantedFaultsAreCaught(t *testing.T) {
	// Each fault flips a bit of an element's last byte, which no rounding could.
	faults := map[string]func(*Trial) int{
		"dst[6] is":          func(t *Trial) int { return t.dstAt + len(t.dst) - 1 },
		"src[6] was changed": func(t *Trial) int { return t.srcAt + len(t.src) - 1 },
		"result, at dst[-1]": func(t *Trial) int { return t.dstAt - 1 },
		"result, at dst[7]":  func(t *Trial) int { return t.dstAt + len(t.dst) + t.Type.Size() - 1 },
	}
	ccltest.Run(t, 1, func(ctx context.Context, c *ccl.Comm) error {
		for _, call := range (Form{Collective: tuning.AllReduce}).Calls() {
			call.Count = 7
			for phrase, fault := range faults {
				trial, err := call.Prepare(c)
				if err != nil {
					return err
				}
				err = trial.Issue(ctx, c)
				trial.memory[fault(trial)] ^= 0x80
				if err := trial.Finish(err); err == nil || !strings.Contains(err.Error(), phrase) {
					t.Errorf("%v: got %v, want %q", call, err, phrase)
				}
			}
		}
		return nil
	})
}

func TestCallThatDoesNothingIsCaught(t *testing.T) {
	ccltest.Run(t, 3, func(_ context.Context, c *ccl.Comm) error {
		for _, f := range Forms() {
			for _, call := range f.Calls() {
				for _, call.InPlace = range []bool{false, true} {
					// The one rank that every form writes to: a root that gathers, or else another.
					call.Count, call.Root = 50, 1
					receiver := 2
					if f.Collective == tuning.Reduce || f.Collective == tuning.Gather {
						receiver = call.Root
					}
					// An 8-bit mean is of equal inputs, so in place it changes nothing.
					if c.Rank() != receiver || f.Collective == tuning.Barrier || call.InPlace && call.Op == ccl.Avg && call.Type.Size() == 1 {
						continue
					}
					trial, err := call.Prepare(c)
					if err != nil {
						return err
					}
					if trial.Finish(nil) == nil {
						t.Errorf("%v passes without being made", call)
					}
				}
			}
		}
		return nil
	})
}
