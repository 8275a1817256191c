//go:build linux

package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

const alone = `exec "$0" doctor --json`

func TestHealthyHost(t *testing.T) {
	r := start(t, nil, alone, "GOCCL_TOKEN="+procs.Secret).report(0)
	r.quiet()
	for _, check := range []string{"memfd", "descriptors", "settings"} {
		r.has("ok", check)
	}
	r.has("ok", "version", version.Release)
	if text := start(t, nil, `exec "$0" doctor`).exits(0); !strings.Contains(text, "ok       memfd ") || !strings.Contains(text, "\n0 errors, ") {
		t.Error("the text lacks a check or the total")
	}
}

func TestSettings(t *testing.T) {
	for _, c := range []struct{ env, level, check, phrase string }{
		{"GOCCL_TIMOUT=3", "warning", "settings", "did you mean GOCCL_TIMEOUT?"},
		{"GOCCL_TIMOUT=3 GOCCL_DEBUG=NONE", "warning", "settings", "did you mean GOCCL_TIMEOUT?"},
		{"GOCCL_TOKN=" + procs.Secret, "warning", "settings", "did you mean GOCCL_TOKEN?"},
		{"GOCCL_TOKEN=abc", "warning", "settings", "short enough to guess"},
		{"GOCCL_TIMEOUT=0", "warning", "settings", "hangs the job"},
		{"GOCCL_TIMEOUT=node=1", "warning", "settings", "node=1s"},
		{"GOCCL_TIMEOUT=60 GOCCL_RECOVERY_ENABLE=1", "warning", "settings", "before recovery"},
		{"NCCL_SHM_DISABLE=1", "warning", "settings", "NCCL_SHM_DISABLE makes"},
		{"GOCCL_PROFILE_DIR=/dev/null/traces", "warning", "settings", "writes no profile"},
		{"GOCCL_DEBUG_FILE=/no/such/folder/log", "warning", "settings", "GOCCL_DEBUG_FILE cannot be used"},
		{"NCCL_SOCKET_IFNAME=nosuch", "warning", "settings", "ignoring NCCL_SOCKET_IFNAME"},
		{"GOCCL_BUFFSIZE=big", "error", "settings", `GOCCL_BUFFSIZE="big"`},
		{"GOCCL_RANK=1", "error", "settings", "GOCCL_SIZE is not"},
		{"GOCCL_CONF_FILE=/no/such/file", "error", "settings", "GOCCL_CONF_FILE"},
		{"GOCCL_TOKEN_FILE=/no/such/file", "error", "settings", "GOCCL_TOKEN_FILE"},
		{"GOCCL_SOCKET_IFNAME=nosuch", "error", "init", "no interface"},
		{"GOCCL_ALGO=Ring GOCCL_DETERMINISTIC=1", "error", "init", "GOCCL_DETERMINISTIC needs"},
	} {
		t.Run(c.phrase, func(t *testing.T) {
			errors := 0
			if c.level == "error" {
				errors = 1
			}
			r := start(t, nil, alone, strings.Fields(c.env)...).report(errors)
			r.has(c.level, c.check, c.phrase)
			if r.Errors != errors {
				t.Errorf("%d errors, want %d", r.Errors, errors)
			}
		})
	}
}

func TestLowDescriptorLimit(t *testing.T) {
	start(t, nil, "ulimit -n 40; "+alone+" -n 32").report(1).has("error", "descriptors", "the limit is 40", "32 ranks")
	start(t, nil, "ulimit -n 40; "+alone).report(0).has("warning", "descriptors", "the limit is 40")
	// A rank raises its soft limit by itself.
	start(t, nil, "ulimit -S -n 40; "+alone).report(0).has("ok", "descriptors")
}

func TestPlannedRanks(t *testing.T) {
	r := start(t, nil, alone+" -n 3", "GOCCL_PORT_RANGE=50000-50001").report(0)
	r.has("warning", "settings", "2 ports for 3 ranks")
}

func TestLeavesAJobsFilesAlone(t *testing.T) {
	dir, conf := t.TempDir(), filepath.Join(t.TempDir(), "conf")
	if err := os.WriteFile(conf, []byte("GOCCL_PROFILE_DIR="+dir+"/traces\nGOCCL_DEBUG=INFO\nGOCCL_DEBUG_FILE="+dir+"/log\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	start(t, nil, alone, "GOCCL_CONF_FILE="+conf, "TMPDIR="+dir).report(0).quiet()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}

func TestUnderGocclRun(t *testing.T) {
	const launch = `exec "$0" run -n 3 --no-prefix -- /bin/sh -ec '[ $GOCCL_RANK != 1 ] || export $ODD; exec "$0" doctor --json' "$0"`
	r := start(t, nil, launch, "ODD=UNRELATED=1").report(0)
	r.quiet()
	r.has("ok", "init", "3 ranks met on 1 host")

	r = start(t, nil, launch, "ODD=GOCCL_RETRY_COUNT=many").report(1)
	if f := r.has("error", "settings", "GOCCL_RETRY_COUNT"); !slices.Equal(f.Ranks, []int{1}) {
		t.Errorf("it blames ranks %v, want 1", f.Ranks)
	}
}

func TestBadFlags(t *testing.T) {
	for script, phrase := range map[string]string{
		`"$0" doctor --timeout 0`:                    "must be positive",
		`"$0" doctor -n 0`:                           "rank",
		`GOCCL_RANK=0 GOCCL_SIZE=1 "$0" doctor -n 2`: "the launcher",
	} {
		if r := start(t, nil, script); r.exits(1) != "" || !strings.Contains(r.stderr.String(), phrase) {
			t.Errorf("%s: want only an error with %q", script, phrase)
		}
	}
}
