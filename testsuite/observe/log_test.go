//go:build linux

package observe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestLogLevelsAndSubsystems(t *testing.T) {
	records := map[string]string{
		"version":   "goccl: version " + version.Release,
		"interface": "interface lo, listening at",
		"transport": "transport to rank 1: TCP, because they are on other hosts",
		"algorithm": "all-reduce of 1024 B: algorithm OneShot, because",
		"protocol":  "; protocol Simple, because",
		"path":      "rank 0 -> rank 1 on b: TCP",
		"call":      "all-reduce #2 done: 1024 B float32 sum OneShot Simple",
		"transfer":  "send with rank 1 done: 100 B int32",
		"time":      " waiting",
	}
	for settings, want := range map[string]string{
		"":                    "",
		"GOCCL_DEBUG=VERSION": "version",
		"GOCCL_DEBUG=GRAPH":   "version path",
		"NCCL_DEBUG=info":     "version interface transport algorithm protocol",
		"GOCCL_DEBUG=TRACE":   "version interface transport algorithm protocol call transfer time",
		"GOCCL_DEBUG=INFO GOCCL_DEBUG_SUBSYS=COLL,GRAPH": "version call path",
		"GOCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=^NET,TUNING": "version call transfer path",
		"GOCCL_DEBUG=TRACE GOCCL_DEBUG_SUBSYS=P2P":       "version transfer time",
	} {
		t.Run(settings, func(t *testing.T) {
			dir := t.TempDir()
			all := procs.Pretending(t, "ab", append(strings.Fields(settings), "GOCCL_DEBUG_FILE="+dir+"/log.%p")...).StartAll("brief")
			procs.Succeed(all...)
			text, err := os.ReadFile(filepath.Join(dir, fmt.Sprint("log.", all[0].Cmd.Process.Pid)))
			if errors.Is(err, os.ErrNotExist) != (want == "") {
				t.Errorf("reading the log gave %v", err)
			}
			for name, record := range records {
				if got := strings.Contains(string(text), record); got != strings.Contains(want, name) {
					t.Errorf("the %s is logged: %t, in:\n%s", name, got, text)
				}
			}
		})
	}
}

func TestLogsHideTheSecret(t *testing.T) {
	file := filepath.Join(t.TempDir(), "log")
	procs.Succeed(procs.Pretending(t, "ab", "GOCCL_TOKEN="+procs.Secret, "GOCCL_DEBUG=TRACE", "GOCCL_DEBUG_SUBSYS=ALL", "GOCCL_DEBUG_FILE="+file).StartAll("brief")...)
	if text, err := os.ReadFile(file); err != nil || !hasAll(string(text), "GOCCL_TOKEN", "rank=0", "rank=1") || bytes.Contains(text, []byte(procs.Secret)) {
		t.Errorf("the shared log is:\n%s%v", text, err)
	}
}

func TestCallersLoggerGetsEachWarningOnce(t *testing.T) {
	var text bytes.Buffer
	ccl.SetLogger(slog.New(slog.NewJSONHandler(&text, nil)))
	defer ccl.SetLogger(nil)
	idle := func(context.Context, *ccl.Comm) error { return nil }
	const unusable = "GOCCL_PROFILE_DIR=/dev/null/profiles"
	ccltest.Run(t, 1, idle, ranks.Params(unusable, "GOCCL_DEBUG=NONE")...)
	if text.Len() > 0 {
		t.Errorf("NONE logged %s", &text)
	}
	ccltest.Run(t, 1, idle, ranks.Params(unusable)...)
	if got := text.String(); strings.Count(got, "\n") != 1 || !hasAll(got, `"level":"WARN"`, "writes no profile", `"rank":0`) {
		t.Errorf("the logger got %s", got)
	}
}
