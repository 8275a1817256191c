//go:build linux

package settings

import (
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// withFile returns the variable that names a configuration file, whose second line is the one given.
func withFile(t *testing.T, line string) string {
	return "GOCCL_CONF_FILE=" + writeFile(t, "job.conf", "# settings\n"+line+"\n") + " "
}

func TestShellSyntaxInAFileIsRefused(t *testing.T) {
	for _, line := range []string{
		"export GOCCL_TOKEN=$(cat hunter2)",
		`export GOCCL_TOKEN="$(cat hunter2)"`,
		"GOCCL_TOKEN=`cat hunter2`",
		"GOCCL_TOKEN=$hunter2",
		"GOCCL_TOKEN=${X:-hunter2}",
		"GOCCL_TOKEN=hunter2$$",
		"GOCCL_TOKEN=$HOME/hunter2",
		"GOCCL_TOKEN=hunter2;",
		"GOCCL_TOKEN=hunter2; export GOCCL_TOKEN",
		"GOCCL_TOKEN=hunter2 && true",
		"GOCCL_TOKEN=hunter2 other=1",
		`GOCCL_TOKEN=hunter2 \`,
		"GOCCL_JOB_ID=run-$SLURM_JOB_ID",
		"GOCCL_JOB_ID=a; HF_TOKEN=hunter2",
		"GOCCL_BUFFSIZE=4M; HF_TOKEN=hunter2",
		"GOCCL_ALGO=Ring; NCCL_DEBUG=INFO",
		"GOCCL_DEBUG_FILE=$HOME/$USER.log",
		"A=1&&GOCCL_TOKEN=hunter2",
		`A="#1 #2"; GOCCL_TOKEN=hunter2`,
		"declare -x GOCCL_TOKEN=hunter2",
		`[ -n "$X" ] || export GOCCL_TOKEN=hunter2`,
		`: "${GOCCL_TOKEN:=hunter2}"`,
	} {
		// The test's name goes into the file's path, which the error shows.
		t.Run(strings.ReplaceAll(line, "hunter2", "x"), func(t *testing.T) {
			env := withFile(t, line)
			for _, p := range []*process{start(t, env, rankCommand(t)...), start(t, env, procs.Goccl(t), "param")} {
				p.fails(t, "job.conf:2")
				if output := p.stdout.String() + p.stderr.String(); strings.Contains(output, "hunter2") {
					t.Errorf("the secret shows in:\n%s", output)
				}
			}
		})
	}
}

// Both branches would apply, and the last would win.
func TestSettingInsideAShellBlockIsRefused(t *testing.T) {
	env := withFile(t, "if [ -n \"$X\" ]; then\n  export GOCCL_DEBUG=INFO\nelse\n  export GOCCL_DEBUG=WARN\nfi")
	start(t, env, rankCommand(t)...).fails(t, "inside a shell's if")
}

func TestShellSyntaxInAnAliasIsAWarning(t *testing.T) {
	for _, line := range []string{
		"export NCCL_HOSTID=$(hostname)",
		"NCCL_HOSTID=${HOST:-a}",
		"NCCL_HOSTID=a; B=2",
		"A=1; NCCL_HOSTID=a",
		"NCCL_DEBUG=INFO NCCL_HOSTID=a",
	} {
		t.Run(line, func(t *testing.T) {
			p := start(t, withFile(t, line), procs.Goccl(t), "param", "GOCCL_HOST_ID")
			p.succeeds(t, "value=<unset>")
			p.warned(t, "job.conf:2")
		})
	}
}

func TestLiteralValuesInAFile(t *testing.T) {
	for line, want := range map[string]string{
		"GOCCL_JOB_ID='$(a) `b`; C=1'":              "$(a) `b`; C=1",
		`GOCCL_JOB_ID="a; B=1"`:                     "a; B=1",
		"GOCCL_JOB_ID=a&b|c=$ # costs $5; X=1":      "a&b|c=$",
		`GOCCL_PROFILE_DIR=C:\My Traces\`:           `C:\My Traces\`,
		`GOCCL_PROFILE_DIR="${HOME}/traces"`:        "${HOME}/traces",
		"GOCCL_TIMEOUT=OP=5s; NODE=6s, job=1h":      "op=5s,node=6s,job=1h",
		"GOCCL_ALGO=Ring;allreduce:TwoShot":         "Ring;all-reduce:TwoShot",
		"GOCCL_JOB_ID=a\nexport PATH=$PATH:/x; B=2": "a",
	} {
		t.Run(line, func(t *testing.T) {
			key, _, _ := strings.Cut(line, "=")
			p := start(t, withFile(t, line), procs.Goccl(t), "param", key)
			p.succeeds(t, "value="+want+" ")
			if p.stderr.Len() > 0 {
				t.Errorf("got a warning: %s", &p.stderr)
			}
		})
	}
}

func TestFileThatTheShellHasSourced(t *testing.T) {
	p := start(t, withFile(t, "export GOCCL_TOKEN=$(cat token)")+"GOCCL_TOKEN=expanded", rankCommand(t)...)
	p.succeeds(t, "rank 0 of 1")
	p.warned(t, "job.conf:2")
}
