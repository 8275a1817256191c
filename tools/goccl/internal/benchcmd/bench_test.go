package benchcmd

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/tools/goccl/internal/sizeflag"
)

func parse(t *testing.T, line string) *options {
	t.Helper()
	name, line, _ := strings.Cut(line, " ")
	opts := options{collective: collectives[slices.IndexFunc(collectives, func(c collective) bool { return c.name() == name })]}
	var cmd cobra.Command
	opts.define(&cmd)
	if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
		t.Fatal(err)
	}
	if err := opts.validate(cmd.Flags().Changed); err != nil {
		t.Fatal(err)
	}
	return &opts
}

func TestSizes(t *testing.T) {
	for line, want := range map[string][]int{
		"-e 200":                {8, 32, 128},
		"-b 0 -e 4 -f 2":        {0, 1, 2, 4},
		"-b 1k -e 2KiB -i 0.5K": {1024, 1536, 2048},
		"-b 1M -e 2M -f 1":      {1 << 20, 2 << 20},
		"-b 1 -e 3 -i 1 -f 3":   {1, 3},
		"-b 1G":                 {1 << 30},
		"-e 4":                  {4},
	} {
		if got := slices.Collect(parse(t, "allreduce "+line).sizes()); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
	for _, text := range []string{"", "K", "-1", "1.5", "1KM", "NaN", "1e30", "8 K"} {
		if size := sizeflag.Bytes(0); size.Set(text) == nil {
			t.Errorf("%q was taken as %v", text, size)
		}
	}
}

func TestAverage(t *testing.T) {
	for kind, want := range []float64{averageRank0: 4, averageMean: 5, averageMin: 1, averageMax: 10} {
		if got := average(kind, []int64{4, 10, 1}); got != want {
			t.Errorf("%s: got %v, want %v", averageNames[kind], got, want)
		}
	}
}

func TestEveryIntegerAndFloatHasAnElement(t *testing.T) {
	for _, want := range dtype.Types() {
		if (want.IsInteger() || want.IsFloat()) && !slices.ContainsFunc(elements, func(e *element) bool { return e.Type == want }) {
			t.Errorf("%v is missing", want)
		}
	}
}

// A call that does nothing, or returns one rank's input or an earlier result,
// must not pass.
func TestPatternsTellWrongResults(t *testing.T) {
	for _, tc := range parse(t, "allreduce -d all -o all").cases {
		for _, ranks := range []int{2, 5} {
			p := tc.element.newPattern(tc.op, 1, ranks, ranks)
			input := make([]byte, period*p.size)
			p.fill(input, 3)
			if got := p.wrong(p.from(p.want, 3), 3); got != 0 {
				t.Errorf("%v %v: %d elements of the right result count as wrong", tc.element, tc.op, got)
			}
			for name, buf := range map[string][]byte{"zeros": make([]byte, len(input)), "input": input, "stale": p.from(p.want, 2)} {
				if got := p.wrong(buf, 3); got < period/10 {
					t.Errorf("%v %v on %d ranks: only %d elements of %s count as wrong", tc.element, tc.op, ranks, got, name)
				}
			}
		}
	}
}

// The narrowest float must get the expected result even if it is rounded at
// each hop, in an order other than the ranks'.
func TestPatternsSurviveRounding(t *testing.T) {
	e := parse(t, "allreduce -d f8e5m2").cases[0].element
	for _, op := range []dtype.Op{dtype.Sum, dtype.Prod, dtype.Max, dtype.Avg} {
		for _, ranks := range []int{1, 3, 8, 13} {
			var p *pattern
			acc, input := make([]float32, period), make([]float32, period)
			result := make([]dtype.Float8E5M2, period)
			for hop := range ranks {
				p = e.newPattern(operation{Op: op}, ranks-1-hop, ranks, ranks)
				kernels.ToFloat32(input, view[dtype.Float8E5M2](p.from(p.input, 0)))
				for i, x := range input {
					switch {
					case hop == 0:
						acc[i] = x
					case op == dtype.Avg:
						acc[i] = (acc[i]*float32(hop) + x) / float32(hop+1)
					default:
						acc[i] = float32(reduceNumber(op, float64(acc[i]), float64(x)))
					}
				}
				kernels.FromFloat32(result, acc)
				kernels.ToFloat32(acc, result)
			}
			if got := p.wrong(view[byte](result), 0); got != 0 {
				t.Errorf("%v on %d ranks: %d elements count as wrong", op, ranks, got)
			}
		}
	}
}
