// Package tunecmd is goccl tune. Its manual is docs/tuning.md.
package tunecmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/tools/goccl/internal/complete"
	"github.com/goccl/goccl/tools/goccl/internal/launch"
	"github.com/goccl/goccl/tools/goccl/internal/sizeflag"
)

type options struct {
	ranks, rounds    int
	maxBytes         sizeflag.Bytes
	output, terminal string
	bind, json       bool
	collectives      []tuning.Collective
}

// Command returns the command.
func Command() *cobra.Command {
	o := options{maxBytes: lastAlgorithm}
	var names []string
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Measure the best algorithms and thresholds, and write them to a file",
		Long: `Measure which protocols, algorithms and thresholds are fastest here, and write
those that beat the present settings to a configuration file. Its other lines stay.

It starts -n processes on this host; under a launcher it is one rank of the job.
Give it as many ranks and hosts as the real job has, and an idle machine.`,
		Example: "  goccl tune -n 8 -o ~/.goccl.conf\n  srun -N 4 --ntasks-per-node 8 goccl tune",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.check(names); err != nil {
				return err
			}
			inJob, err := launch.InJob(o.ranks, cmd.Flags().Changed("ranks"), o.bind)
			if err != nil {
				return err
			}
			if inJob {
				return runRank(cmd.Context(), &o, cmd.OutOrStdout(), cmd.ErrOrStderr())
			}
			if err := o.fit(o.ranks, o.ranks); err != nil {
				return err
			}
			if _, err := openFile(o.output); err != nil {
				return err
			}
			return launch.RunSelf(o.ranks, o.bind, "--terminal="+terminalPath(cmd.ErrOrStderr()))
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVarP(&o.ranks, "ranks", "n", 2, "number of ranks to start")
	f.StringVarP(&o.output, "output", "o", "goccl.conf", "the configuration `file` to write or update")
	f.StringSliceVar(&names, "collectives", nil, fmt.Sprintf("measure only some of %v", tunable()))
	f.VarP(&o.maxBytes, "maxbytes", "e", "the largest buffer to measure")
	f.IntVar(&o.rounds, "rounds", 9, "how often each choice is timed at each size")
	f.BoolVar(&o.bind, "bind", false, "bind each rank to its own share of the allowed cores")
	f.BoolVar(&o.json, "json", false, "print every measurement as JSON")
	f.StringVar(&o.terminal, "terminal", "", "where rank 0 draws the progress bar")
	_ = f.MarkHidden("terminal") // it has just been defined
	complete.Flag(cmd, "collectives", complete.SomeOf(complete.Names(tunable())...))
	return cmd
}

func tunable() []tuning.Collective { return slices.Sorted(maps.Keys(calls)) }

func (o *options) check(names []string) error {
	for _, name := range names {
		c, _ := tuning.ParseCollective(name)
		if !slices.Contains(tunable(), c) {
			return fmt.Errorf("--collectives has %q, which is not one of %v", name, tunable())
		}
		o.collectives = append(o.collectives, c)
	}
	slices.Sort(o.collectives)
	if len(names) == 0 {
		o.collectives = tunable()
	}
	o.collectives = slices.Compact(o.collectives)
	switch {
	case o.rounds < 1:
		return fmt.Errorf("--rounds is %d, but must be at least 1", o.rounds)
	case o.output == "":
		return errors.New("--output is empty")
	}
	return launch.CheckRanks(o.ranks)
}

// runRank is one rank's part. Only rank 0 prints and touches the file.
func runRank(ctx context.Context, o *options, stdout, stderr io.Writer) error {
	comm, err := ccl.Init(ctx)
	if err != nil {
		return err
	}
	defer comm.Close()
	t, err := newTuner(comm, o)
	if err != nil {
		return err
	}
	defer t.free()
	file := &confFile{values: map[string]string{}}
	if comm.Rank() == 0 {
		if file, err = openFile(o.output); err != nil {
			return err
		}
		t.progress = newProgress(stderr, o.terminal)
	}
	if t.settings, err = share(ctx, comm, file.values); err != nil {
		return err
	}
	r, err := t.tune(ctx)
	t.progress.end()
	if err != nil || comm.Rank() > 0 {
		return err
	}
	// The findings are shown even if they cannot be saved.
	if err := errors.Join(update(o.output, r.Settings), r.write(stdout, o.json)); err != nil {
		return err
	}
	fmt.Fprintln(stderr, advice(o.output, r.Settings))
	return nil
}

// share gives all ranks the values of rank 0.
func share(ctx context.Context, comm *ccl.Comm, values map[string]string) (map[string]string, error) {
	text, _ := json.Marshal(values) // A map of strings cannot fail.
	length := []int64{int64(len(text))}
	if err := ccl.Broadcast(ctx, comm, length, 0); err != nil {
		return nil, err
	}
	if comm.Rank() > 0 {
		text = make([]byte, length[0])
	}
	if err := ccl.Broadcast(ctx, comm, text, 0); err != nil {
		return nil, err
	}
	shared := map[string]string{}
	return shared, json.Unmarshal(text, &shared)
}
