//go:build interop && linux

package interop

import (
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// countingSteps runs the program argv[1], and has a replacement report how many steps it took. While a rank is
// missing, steps are slow, so that the replacement takes part however long Python needs to start.
const countingSteps = `
import os, runpy, sys, time, torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_post_hook
steps = []
def count(*_):
    steps.append(dist.get_world_size())
    if steps[-1] < 3:
        time.sleep(0.5)
register_optimizer_step_post_hook(count)
runpy.run_path(sys.argv[1], run_name="__main__")
if os.environ["GOCCL_RESTART_COUNT"] == "1":
    print(f"the replacement took {steps.count(3)} steps")
`

var (
	finalLoss        = regexp.MustCompile(`3 ranks have reached a loss of ([\d.]+)`)
	replacementSteps = regexp.MustCompile(`the replacement took (\d+) steps`)
)

// numberIn returns the number that a pattern's group matches.
func numberIn(t *testing.T, out string, pattern *regexp.Regexp) float64 {
	t.Helper()
	match := pattern.FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("want %q in:\n%s", pattern, out)
	}
	number, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return number
}

func TestElasticExampleReachesTheLossOfAnUndisturbedRun(t *testing.T) {
	t.Parallel()
	eachPython(t, func(t *testing.T, e pythonEnv) {
		h, python := hosts.New(t, hosts.Spec{})[0], e.program(t, "python")
		plain := output(start(t, h, withPackage(t, goccl, "run", "-n", "3", "--", python, example(t, "transformer"))...))
		words := withPackage(t, goccl, "run", "-n", "3", "--max-restarts", "1", "--", python, "-c", countingSteps, example(t, "elastic"))
		elastic := output(start(t, h, words...))
		if steps := numberIn(t, elastic, replacementSteps); steps < 500 {
			t.Errorf("the replacement took %v of about 1000 steps", steps)
		}
		got, want := numberIn(t, elastic, finalLoss), numberIn(t, plain, finalLoss)
		if math.Abs(got-want) > 0.02*want {
			t.Errorf("the loss is %v, and %v without a fault", got, want)
		}
	})
}

// statementsOf returns an example's lines without indentation. It leaves out the docstring, blank lines and the fault.
func statementsOf(t *testing.T, name string) []string {
	t.Helper()
	source, err := os.ReadFile(example(t, name))
	if err != nil {
		t.Fatal(err)
	}
	_, code, _ := strings.Cut(string(source), "\"\"\"\n\n")
	var statements []string
	for line := range strings.Lines(code) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasSuffix(line, "# fault") {
			statements = append(statements, line)
		}
	}
	return statements
}

func TestElasticExampleAddsAtMostFiveLines(t *testing.T) {
	t.Parallel()
	added := statementsOf(t, "elastic")
	for _, line := range statementsOf(t, "transformer") {
		if i := slices.Index(added, line); i >= 0 {
			added = slices.Delete(added, i, i+1)
		}
	}
	if len(added) == 0 || len(added) > 5 {
		t.Errorf("want 1 to 5 new or changed lines, got %q", added)
	}
}
