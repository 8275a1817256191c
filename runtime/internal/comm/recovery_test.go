package comm

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
	"github.com/goccl/goccl/runtime/internal/recovery"
)

// corruptViews falsifies what its rank reports in a recovery round.
type corruptViews struct {
	recovery.Views
	corrupt func(*reconfig.CallState)
}

func (v corruptViews) NextView(ctx context.Context, s reconfig.CallState, t *recovery.Tracker) (membership.View, *fault.Error) {
	v.corrupt(&s)
	return v.Views.NextView(ctx, s, t)
}

func TestSurvivorsThatDisagreeAllFail(t *testing.T) {
	for name, corrupt := range map[string]func(*reconfig.CallState){
		"sequence number": func(s *reconfig.CallState) { s.Returned += 2 },
		"last result":     func(s *reconfig.CallState) { s.Last++ },
	} {
		t.Run(name, func(t *testing.T) {
			comms, err := InitAll(t.Context(), 4, Options{Params: map[string]string{"GOCCL_RECOVERY_ENABLE": "true"}})
			if err != nil {
				t.Fatal(err)
			}
			barrier := func(comms []*Comm, want error) {
				var running sync.WaitGroup
				for _, c := range comms {
					running.Go(func() {
						err := c.Do(t.Context(), &call.Args{Collective: tuning.Barrier})
						if err != nil {
							err = fault.From(err).Code
						}
						if !errors.Is(err, want) {
							t.Errorf("rank %d got %v, want %v", c.rank, err, want)
						}
					})
				}
				running.Wait()
			}
			comms[1].recovery.Views = corruptViews{comms[1].recovery.Views, corrupt}
			barrier(comms, nil)
			err = comms[3].Close()
			barrier(comms[:3], errcode.InconsistentData)
			if err = errors.Join(err, comms[0].Close(), comms[1].Close(), comms[2].Close()); err != nil {
				t.Error(err)
			}
		})
	}
}
