package config

import (
	"os"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/param"
)

func TestFileSharedWithOtherPrograms(t *testing.T) {
	s := isolate(t)
	s.write(".goccl.conf", `#!/bin/sh
set -a
export PATH=/bin OMP_NUM_THREADS=1
NCCL_IB_TIMEOUT=22
NCCL_BUFFSIZE=8388608
GOCCL_JOB_ID=first
GOCCL_JOB_ID=last
GOCCL_TIMEOUTS=5
deterministic=1
GOCCL_CONF_FILE=other
GOCCL_TOKEN_FILE=$HOME/token
[section]
LANG=C
HF_TOKEN=x
NCCL_TIMEOUT=1
GOCL_SIZE=1
`)
	v := s.load(nil)
	same(t, []any{int64(8 << 20), "last", s.home + "/token"}, []any{Get(v, param.BuffSize), Get(v, param.JobID), Get(v, param.TokenFile)})
	s.wantLog(":2: not of the form KEY=VALUE; lines ignored in this file: 2", ":7) overrides line 6",
		":8); did you mean GOCCL_TIMEOUT?", ":9); did you mean GOCCL_DETERMINISTIC?", ":10) is ignored",
		":16); did you mean GOCCL_SIZE?")
}

func TestSecondKeyOnALineIsRefused(t *testing.T) {
	for _, line := range []string{
		"export GOCCL_JOB_ID=a GOCCL_TOKEN=hunter2", "NCCL_DEBUG=INFO goccl_token=hunter2",
		"GOCCL_BUFFSIZE=4M;GOCCL_TOKEN=hunter2", `export PATH="/bin" GOCCL_TOKEN=hunter2`,
	} {
		s := isolate(t)
		s.write(".goccl.conf", line)
		_, err := Load(nil)
		wantInvalid(t, err, ".goccl.conf:1: two variables are set")
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q shows the secret", err)
		}
		s.wantLog()
	}
	s := isolate(t)
	s.write(".goccl.conf", "GOCCL_JOB_ID='a GOCCL_RANK=1'\nGOCCL_SIZE=2 # was GOCCL_SIZE=4")
	v := s.load(nil)
	same(t, []any{"a GOCCL_RANK=1", int32(2)}, []any{Get(v, param.JobID), Get(v, param.Size)})
}

func TestExportWithoutValue(t *testing.T) {
	s := isolate(t)
	s.write(".goccl.conf", "GOCCL_SIZE=2\nexport GOCCL_SIZE\nexport PATH # too\n")
	same(t, int32(2), Get(s.load(nil), param.Size))
	s.wantLog()
}

func TestFileSavedOnWindows(t *testing.T) {
	s := isolate(t)
	content := "\xff\xfe"
	for _, c := range "# UTF-16\r\nGOCCL_SIZE=2\r\n" {
		content += string(c) + "\x00"
	}
	s.write(".goccl.conf", content)
	same(t, int32(2), Get(s.load(nil), param.Size))
	s.wantLog()
}

func TestRefusedFiles(t *testing.T) {
	s := isolate(t)
	huge := s.write("huge", "")
	if err := os.Truncate(huge, 1<<32); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		huge: "larger than the limit of 1 MiB",
		s.write("over", strings.Repeat("#", maxFileSize+1)): "larger than the limit of 1 MiB",
		s.write("binary", "\x7fELF\x00\x01\x02"):            "not text",
		s.write("yaml", "\nGOCCL_RANK: 1"):                  "yaml:2: not of the form KEY=VALUE",
		s.write("quote", `GOCCL_JOB_ID="a`):                 "quote:1: the quote is not closed",
		s.home:                                              "not a regular file",
		"/dev/zero":                                         "not a regular file",
		"~/missing":                                         "no such file",
	} {
		_, err := Load(map[string]string{"GOCCL_CONF_FILE": path})
		wantInvalid(t, err, want)
	}
	s.load(map[string]string{"GOCCL_CONF_FILE": s.write("limit", strings.Repeat("#", maxFileSize))})
	s.load(map[string]string{"GOCCL_CONF_FILE": os.DevNull})
}

func TestNoHome(t *testing.T) {
	for _, home := range []string{"", os.DevNull} {
		s := isolate(t)
		s.Setenv("HOME", home)
		if secret, err := s.load(nil).Secret(); secret != nil || err != nil {
			t.Errorf("HOME=%q: got %q, %v", home, secret, err)
		}
	}
}
