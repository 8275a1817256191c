package paramcmd

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"param": func() {
		cmd := Command()
		cmd.SilenceUsage = true
		if cmd.Execute() != nil {
			os.Exit(1)
		}
	}})
}

func TestScripts(t *testing.T) {
	if _, err := os.Stat("/etc/goccl.conf"); err == nil {
		t.Skip("/etc/goccl.conf would hide the defaults")
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}
