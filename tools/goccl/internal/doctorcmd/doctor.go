// Package doctorcmd is goccl doctor. Its manual is docs/doctor.md.
package doctorcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/tools/goccl/internal/launch"
	"github.com/goccl/goccl/tools/goccl/internal/timeflag"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// Command returns the command.
func Command() *cobra.Command {
	var asJSON bool
	d := doctor{ranks: 1, patience: tuning.DoctorTimeout.Duration()}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, or a job's hosts and the paths between them",
		Long: `Check this host's CPU, shared memory, limits, interfaces, vendor libraries and
settings, and say what to do about each problem.

Under a launcher it is one rank of the job. It then also measures the paths
between hosts, and compares MTUs, versions and settings. Rank 0 prints.

The exit status is 1 if a finding is an error, and otherwise 0.`,
		Example: "  goccl doctor -n 8\n  srun -N 4 --ntasks-per-node 8 goccl doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := launch.CheckRanks(d.ranks); err != nil {
				return err
			}
			if d.patience <= 0 {
				return fmt.Errorf("--timeout is %v, but must be positive", d.patience)
			}
			d.settings, d.progress = readSettings(), cmd.ErrOrStderr()
			if launcher := d.settings.job.Launcher; launcher != "" && cmd.Flags().Changed("ranks") {
				return fmt.Errorf("-n is for a host alone; here the launcher (%s) gives the ranks", launcher)
			}
			d.print = func(r *report) error {
				if !asJSON {
					return r.write(cmd.OutOrStdout(), columns(cmd.OutOrStdout()))
				}
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				encoder.SetEscapeHTML(false)
				return encoder.Encode(r)
			}
			return d.run(cmd.Context())
		},
	}
	cmd.Flags().IntVarP(&d.ranks, "ranks", "n", d.ranks, "without a launcher, how many ranks this host is to run")
	cmd.Flags().Var((*timeflag.Value)(&d.patience), "timeout", "how long one measurement, or loading a vendor's library, may take")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print as JSON")
	return cmd
}

// columns returns a terminal's width, and 0 for any other writer.
func columns(w io.Writer) (width int) {
	if file, ok := w.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(width, 0)
}

// doctor is one run of the command, in one process.
type doctor struct {
	ranks    int           // on this host, without a launcher
	patience time.Duration // for one measurement
	print    func(*report) error
	progress io.Writer

	settings settings
	own      facts
	losses   *lossWatch
}

func (d *doctor) run(ctx context.Context) error {
	d.own = examine(d.settings, d.patience)
	if d.settings.values == nil {
		return d.giveUp()
	}
	d.losses = watchLosses()
	defer d.losses.stop()
	defer d.settings.divertProfile()()
	c, refusals := d.settings.join(ctx, d.progress)
	d.own.Findings = append(d.own.Findings, d.settings.warnings()...)
	if c == nil {
		return d.giveUp(append(refusals, d.losses.findings()...)...)
	}
	defer c.Close()
	return d.consult(ctx, c, refusals)
}

// giveUp reports what this rank knows by itself. Rank 0 prints it all, another host's first rank the problems, and others the last of those.
func (d *doctor) giveUp(why ...finding) error {
	job := d.settings.job
	d.own.Findings = append(d.own.Findings, why...)
	r := &report{Findings: merge(d.assess([]facts{d.own}, max(job.LocalSize, 1), job.Size).Findings)}
	for i := range r.Findings {
		r.Findings[i].Ranks = nil
	}
	if job.Rank > 0 {
		r.Findings = slices.DeleteFunc(r.Findings, func(f finding) bool { return f.Level == fine })
	}
	r.finish()
	if job.LocalRank > 0 {
		return errors.New(r.Findings[len(r.Findings)-1].Text)
	}
	return d.conclude(r)
}

// conclude prints a finished report.
func (d *doctor) conclude(r *report) error {
	if err := d.print(r); err != nil {
		return err
	}
	return verdict(r.Errors)
}

func verdict(errs int) error {
	if errs == 0 {
		return nil
	}
	return errors.New("the doctor found " + words.Counted(errs, "error"))
}
