//go:build linux

package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// event is one of a Chrome trace.
type event struct {
	Name, Cat, Ph string
	TS, Dur       float64
	PID, TID      int
	Args          struct {
		Seq, Bytes, SHM, Net, Calls, Events int
		Algorithm, Protocol, State, Lost    string
		Wait, Moving                        float64
	}
}

// readProfile returns a rank's events of one category, if its file is whole and no two on a thread overlap.
func readProfile(dir string, rank int, category string) (events []event, err error) {
	files, _ := filepath.Glob(fmt.Sprintf("%s/*.%d.json", dir, rank))
	if len(files) != 1 {
		return nil, fmt.Errorf("rank %d has the files %q", rank, files)
	}
	text, err := os.ReadFile(files[0])
	if err == nil {
		err = json.Unmarshal(text, &events)
	}
	ends := map[int]float64{}
	for _, e := range events {
		if e.Ph == "X" && e.TS < ends[e.TID]-0.001 || e.Dur < 0 || e.PID != rank+1 {
			err = fmt.Errorf("%+v is out of place", e)
		} else if e.Ph == "X" {
			ends[e.TID] = e.TS + e.Dur
		}
	}
	return slices.DeleteFunc(events, func(e event) bool { return e.Cat != category }), err
}

func profile(t *testing.T, dir string, rank int, category string) []event {
	t.Helper()
	events, err := readProfile(dir, rank, category)
	if err != nil || len(events) == 0 {
		t.Fatalf("rank %d has %d events of %s (%v)", rank, len(events), category, err)
	}
	return events
}

func TestProfileDescribesEachCall(t *testing.T) {
	for _, layout := range []string{"aa", "ab"} {
		dir := filepath.Join(t.TempDir(), "new", "folder")
		procs.Succeed(procs.Pretending(t, layout, "GOCCL_PROFILE_DIR="+dir).StartAll("brief")...)
		other := profile(t, dir, 1, "collective")
		for i, e := range profile(t, dir, 0, "collective") {
			moved, idle := e.Args.SHM, e.Args.Net
			if layout == "ab" {
				moved, idle = idle, moved
			}
			if a := e.Args; e.Name != "all-reduce" || a.Seq != i+1 || a.Bytes != 1024 || a.Algorithm == "" || a.Protocol == "" ||
				moved != 2048 || idle != 0 || int(a.Wait+a.Moving-e.Dur) != 0 {
				t.Errorf("on %s, call %d is %+v", layout, i, e)
			}
			// Neither can end before the other begins.
			const doubt = 1000
			if o := other[i]; o.TS > e.TS+e.Dur+doubt || e.TS > o.TS+o.Dur+doubt {
				t.Errorf("on %s, %+v does not meet %+v", layout, e, o)
			}
		}
		if mark, transfer := profile(t, dir, 1, "mark")[0], profile(t, dir, 1, "transfer")[0]; mark.Name != "step <1>" || transfer.Name != "recv" || transfer.Args.Bytes != 100 {
			t.Errorf("on %s, got %+v and %+v", layout, mark, transfer)
		}
	}
}

func TestProfileOfAKilledRankEndsInItsCall(t *testing.T) {
	dir := t.TempDir()
	_, all := start(procs.NewJob(t, 2, "GOCCL_PROFILE_DIR="+dir), "skip")
	eventually(t, func() error {
		if calls, err := readProfile(dir, 0, "collective"); err != nil || len(calls) != 4 {
			return fmt.Errorf("it has %+v (%w)", calls, err)
		}
		return nil
	})
	all[0].Signal(syscall.SIGKILL)
	_, _ = all[0].Cmd.Process.Wait()
	if calls := profile(t, dir, 0, "collective"); len(calls) != 4 || calls[2].Args.State != "" || calls[3].Args.State != "unfinished" {
		t.Errorf("it has %+v", calls)
	}
}

func TestProfileShowsARecovery(t *testing.T) {
	dir := t.TempDir()
	_, all := start(procs.NewJob(t, 3, "GOCCL_RECOVERY_ENABLE=true", "GOCCL_PROFILE_DIR="+dir), "loop")
	all[1].Signal(syscall.SIGKILL)
	procs.Succeed(all[0], all[2])
	if phases := profile(t, dir, 2, "recovery"); len(phases) < 3 || phases[len(phases)-1].Args.Lost != "1" {
		t.Errorf("the phases are %+v", phases)
	}
}

func TestProfileAccountsForAFloodOfCalls(t *testing.T) {
	const calls = 100_000
	dir := t.TempDir()
	ccltest.Run(t, 1, func(ctx context.Context, c *ccl.Comm) error { return sum(ctx, c, calls) }, ranks.Params("GOCCL_PROFILE_DIR="+dir)...)
	events, counted := profile(t, dir, 0, "collective"), 0
	for _, e := range events {
		if e.Args.Seq != counted+1 {
			t.Fatalf("after %d calls comes %+v", counted, e)
		}
		counted += max(e.Args.Calls, 1)
	}
	if counted != calls || len(events) == calls {
		t.Errorf("%d events count %d calls", len(events), counted)
	}
}

func TestProfileStopsAtItsLimit(t *testing.T) {
	const limit = 64 << 10
	dir := t.TempDir()
	c := ranks.New(t, 1, "GOCCL_PROFILE_DIR="+dir, fmt.Sprint("GOCCL_PROFILE_MAX=", limit), "GOCCL_DEBUG=NONE")[0]
	eventually(t, func() error {
		if err := sum(t.Context(), c, 5000); err != nil || len(c.Report().Warnings) == 0 {
			return fmt.Errorf("there is no warning (%w)", err)
		}
		return nil
	})
	_ = c.Close()
	files, _ := filepath.Glob(dir + "/*")
	info, err := os.Stat(files[0])
	if last := profile(t, dir, 0, "warning")[0]; err != nil || info.Size() > limit+4096 || !strings.Contains(last.Name, "GOCCL_PROFILE_MAX") {
		t.Errorf("it ends with %+v, at %d bytes (%v)", last, info.Size(), err)
	}
}
