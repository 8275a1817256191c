package doctorcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// longWait is how long an init may take before the user is told of it.
const longWait = 5 * time.Second

// connectTimeout shortens the default, which is meant for programs that are slow to start.
func (s *settings) connectTimeout() time.Duration {
	if s.values.IsSet(string(param.ConnectTimeout)) {
		return config.Get(s.values, param.ConnectTimeout)
	}
	return time.Duration(tuning.DoctorInitTime.Value())
}

// divertProfile keeps the doctor's calls out of a job's traces, until undo. No option can unset a parameter.
func (s *settings) divertProfile() (undo func()) {
	if config.Get(s.values, param.ProfileDir) == "" {
		return func() {}
	}
	dir, _ := os.MkdirTemp("", "goccl-doctor-") // "" leaves the setting as it is
	s.mended[string(param.ProfileDir)] = dir
	return func() { _ = os.RemoveAll(dir) }
}

// options are those of the doctor's own communicator. With alike, they also set
// aside what init compares, except for TLS: no setting of the doctor's turns that off.
func (s *settings) options(alike bool) (options []ccl.Option) {
	params := maps.Clone(s.mended)
	// The doctor keeps its own time, and must outlast a path that is silent.
	params[string(param.Timeout)], params[string(param.RecoveryEnable)] = "0", "false"
	params[string(param.BuffSizeMax)] = "1024GiB" // room for the probes' communicator
	params[string(param.ConnectTimeout)] = s.connectTimeout().String()
	for _, d := range param.Definitions() {
		if alike && d.Flags&param.FlagMustAgree != 0 && d.Key != string(param.TLS) {
			params[d.Key] = neutral(d)
		}
	}
	for key, value := range params {
		options = append(options, ccl.WithParam(key, value))
	}
	return options
}

// join inits as the job would. If the ranks disagree, it tries again without
// their settings, so that all differences show. It returns nil if it cannot join.
func (s *settings) join(ctx context.Context, progress io.Writer) (*ccl.Comm, []finding) {
	if s.job.LocalRank <= 0 {
		defer time.AfterFunc(longWait, func() {
			fmt.Fprintf(progress, "goccl: waiting for the other ranks, for up to %v (%s)\n", s.connectTimeout(), param.ConnectTimeout)
		}).Stop()
	}
	c, err := ccl.Init(ctx, s.options(false)...)
	if err == nil {
		return c, nil
	}
	refusal := []finding{initCheck.finds(serious, remedy(err), "%s", reason(err))}
	if errors.Is(err, errcode.Mismatch) {
		c, _ = ccl.Init(ctx, s.options(true)...) // the first error says enough
	}
	return c, refusal
}

// reason says why an init failed.
func reason(err error) string { return strings.TrimPrefix(words.Reason(err), "init: ") }

// remedy says what to do about a failed init or call.
func remedy(err error) string {
	switch {
	case errors.Is(err, errcode.Timeout):
		return "read the doctor's output on the named ranks' hosts; if they did start, check the address, firewalls and MTUs"
	case errors.Is(err, errcode.Remote):
		return fixReach
	case errors.Is(err, errcode.RankFailed):
		return "read the doctor's output on the named ranks' hosts"
	case errors.Is(err, errcode.Mismatch):
		return "give all ranks the same release of goccl and the same settings"
	}
	if code, ok := errors.AsType[errcode.Code](err); ok && code != errcode.InvalidUsage && code != errcode.Unsupported {
		return code.Hint()
	}
	return "change the settings or the launcher's variables as the message says"
}
