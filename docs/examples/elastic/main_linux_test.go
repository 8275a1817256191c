package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// asRank makes the test binary the example.
const asRank = "ELASTIC_TEST_RANK"

func TestMain(m *testing.M) {
	if os.Getenv(asRank) != "" {
		main()
		return
	}
	m.Run()
}

func TestTrainingOutlivesARank(t *testing.T) {
	goccl := filepath.Join(t.TempDir(), "goccl")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", goccl, "../../../tools/goccl").CombinedOutput(); err != nil {
		t.Fatalf("build goccl: %v\n%s", err, out)
	}
	for victim, survivors := range map[int]string{0: "1 2 3", 2: "0 1 3", 3: "0 1 2"} {
		t.Run(fmt.Sprint("rank ", victim), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // turns a hang into a failure
			defer cancel()
			cmd := exec.CommandContext(ctx, goccl, "run", "-n", "4", "--max-restarts", "1", os.Args[0], fmt.Sprint("-victim=", victim))
			cmd.Env = append(os.Environ(), asRank+"=1", "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			for _, want := range []string{
				`step 100: .* on ranks \[0 1 2 3\]`,
				fmt.Sprintf(`rank %d was killed by SIGKILL`, victim),
				fmt.Sprintf(`step 150: .* on ranks \[%s\]`, survivors),
				fmt.Sprintf(`\[%d\] joined with the model of step 150`, victim),
				`step 300: loss 0\.0000\d+ on ranks \[0 1 2 3\]`,
				`ranks \[0 1 2 3\] have the same weights: \[1.00 2.00 3.00 4.00 5.00 6.00 7.00 8.00\]`,
			} {
				if !regexp.MustCompile(want).Match(out) {
					t.Errorf("no line matches %s in:\n%s", want, out)
				}
			}
		})
	}
}
