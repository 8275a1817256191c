//go:build !linux || portable

package platform

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/runtime/monitor"
)

func TestInitNeedsAnAddressAndASecret(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	env := atAddress(t)
	for _, alone := range env {
		if err := runRank(t, "leave", 0, 2, alone); err == nil || !strings.Contains(err.Error(), "only on Linux") || !strings.Contains(err.Error(), "[unsupported") {
			t.Errorf("with only %s: %v", alone, err)
		}
	}
}

func TestMonitorNeedsAnAddress(t *testing.T) {
	onLoopback(t)
	if _, err := new(monitor.Monitor).Look(t.Context()); !errors.Is(err, errcode.Unsupported) {
		t.Errorf("without one: %v", err)
	}
	address := strings.TrimPrefix(atAddress(t)[0], "GOCCL_COMM_ID=")
	t.Setenv("GOCCL_MONITOR_ADDR", address)
	t.Setenv("GOCCL_TOKEN", "a secret for one test")
	ccltest.Job{Hosts: []string{"a", "b"}}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		// The address is opened in the background.
		for m := (&monitor.Monitor{Addresses: []string{address}}); c.Rank() == 0 && ctx.Err() == nil; {
			if jobs, err := m.Look(ctx); err == nil && len(jobs) == 1 && len(jobs[0].Ranks) == 2 {
				break
			}
		}
		return c.Barrier(ctx)
	})
}
