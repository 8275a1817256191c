package topocmd

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/tools/goccl/internal/units"
)

// chunkColumn is left out of what scripts see, since the spec's figures may change.
var chunkColumn = regexp.MustCompile(`(?m)^(\w+ +\w+ +)(CHUNK|[\d.]+ [KM]iB) +`)

// TestMain lets a script's directory stand for the machine's root.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"topo": func() {
		cmd := command(".")
		cmd.SilenceUsage = true
		var out strings.Builder
		cmd.SetOut(&out)
		err := cmd.Execute()
		fmt.Print(chunkColumn.ReplaceAllString(out.String(), "$1"))
		if err != nil {
			os.Exit(1)
		}
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}

func TestLargeMatrix(t *testing.T) {
	text := newMatrix(make([]string, maxRows+3), func(int, int) topo.Path {
		return topo.Path{Route: topo.Network, Link: tuning.TCP}
	}).text()
	if got := strings.Count(text, "NET"); got != maxRows*maxRows+1 {
		t.Errorf("it has %d routes, legend included", got)
	}
	for _, want := range []string{"and 3 more", "tcp   " + units.Bytes(int64(tuning.TCP.Chunk()))} {
		if !strings.Contains(text, want) {
			t.Errorf("it lacks %q", want)
		}
	}
}
