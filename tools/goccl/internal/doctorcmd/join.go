package doctorcmd

import (
	"context"
	"errors"
	"maps"
	"os"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// connectTimeout replaces the default, which is meant for programs that are slow to start.
const connectTimeout = "60s"

// options are those of the doctor's own communicator. With alike, they also set
// aside what init compares, except for TLS: no setting of the doctor's turns that off.
func (s *settings) options(alike bool) (options []ccl.Option) {
	params := maps.Clone(s.mended)
	// The doctor keeps its own time, and must outlast a path that is silent.
	params[string(param.Timeout)], params[string(param.RecoveryEnable)] = "0", "false"
	params[string(param.BuffSizeMax)] = "1024GiB" // room for the probes' communicator
	if !s.values.IsSet(string(param.ConnectTimeout)) {
		params[string(param.ConnectTimeout)] = connectTimeout
	}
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
func (s *settings) join(ctx context.Context) (*ccl.Comm, []finding) {
	// The doctor's calls do not belong among a job's traces.
	_ = os.Unsetenv(string(param.ProfileDir))
	c, err := ccl.Init(ctx, s.options(false)...)
	if err == nil {
		return c, nil
	}
	refusal := []finding{initCheck.finds(serious, remedy(err), "%s", words.Reason(err))}
	if errors.Is(err, errcode.Mismatch) {
		c, _ = ccl.Init(ctx, s.options(true)...) // the first error says enough
	}
	return c, refusal
}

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
	return "change the launcher's variables or the settings as the message says"
}
