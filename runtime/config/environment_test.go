package config

import (
	"testing"

	"github.com/goccl/goccl/generated/param"
)

func TestSetEnvironReplacesEveryVariable(t *testing.T) {
	isolate(t)
	t.Setenv("GOCCL_RETRY_COUNT", "9")
	SetEnviron(func() []string {
		return []string{"HOME=/elsewhere", "GOCCL_BUFFSIZE=8K", "GOCCL_BUFFSIZE=16K", "junk", "RANK=1", "WORLD_SIZE=3"}
	})
	t.Cleanup(func() { SetEnviron(nil) })
	v, err := Load(nil)
	if err != nil {
		t.Fatal(err)
	}
	if size, file := Get(v, param.BuffSize), Get(v, param.TokenFile); size != 8<<10 || file != "/elsewhere/.goccl/token" || v.IsSet("GOCCL_RETRY_COUNT") {
		t.Errorf("got a size of %d, the file %s and %d retries", size, file, Get(v, param.RetryCount))
	}
	if job, err := v.Job(); job.Rank != 1 || job.Size != 3 {
		t.Errorf("got %+v and %v", job, err)
	}
	SetEnviron(nil)
	if s, err := Lookup("GOCCL_RETRY_COUNT"); s.Value != "9" {
		t.Errorf("afterwards, got %q and %v", s.Value, err)
	}
}

// Windows lists each drive's directory in a variable whose name starts with an equals sign.
func TestVariableWithoutANameIsNoLaunchers(t *testing.T) {
	s := isolate(t)
	SetEnviron(func() []string { return []string{`=C:=C:\work`, "RANK=1", "WORLD_SIZE=3"} })
	t.Cleanup(func() { SetEnviron(nil) })
	if job, err := s.load(nil).Job(); err != nil || job.Rank != 1 || job.Size != 3 || job.Address != "" {
		t.Errorf("got %+v and %v", job, err)
	}
}
