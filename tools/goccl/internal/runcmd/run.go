// Package runcmd is the command "goccl run".
package runcmd

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/tools/goccl/internal/launch"
	"github.com/goccl/goccl/tools/goccl/internal/timeflag"
)

// Command returns the command.
func Command() *cobra.Command {
	job := launch.Job{Grace: launch.DefaultGrace, KillAfter: launch.DefaultKillAfter}
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:   "run -n N [flags] [--] PROGRAM [ARG...]",
		Short: "Run N ranks of a program on this host",
		Long: `Run N ranks of a program on this host, with the variables that ccl.Init reads.

Signals are passed on, rank 0 gets the standard input, and no process outlives
the job. The exit status is that of the rank that failed first.

With --max-restarts, a rank that fails is started again while the others keep
running. They meet the replacement by calling Comm.Grow.

With --nnodes, these ranks are one part of a job: run the command on each host,
with the same token and its own --node-rank. Parts meet only if they run the
same program with the same arguments, or have the same --job-id.`,
		Example: `  goccl run -n 4 -- ./train --epochs 3
  goccl run -n 4 --nnodes 2 --node-rank 1 --rendezvous node0:29600 -- ./train`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeProgram,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("ranks") {
				return errors.New("say how many ranks to run, as in 'goccl run -n 4 -- PROGRAM'")
			}
			if len(args) == 0 {
				return errors.New("name a program to run, as in 'goccl run -n 4 -- PROGRAM'")
			}
			var err error
			if job.Part, err = nodes.part(job.Ranks, cmd.Flags().Changed("node-rank")); err != nil {
				return err
			}
			job.ID = strings.TrimSpace(job.ID)
			if job.Part != nil && job.ID == "" {
				job.ID = nodes.defaultJobID(args)
			}
			job.Args = args
			job.ContinueAfterFailure = !cmd.Flags().Changed("grace") && launch.Inherited(param.RecoveryEnable)
			return launch.Run(job)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.IntVarP(&job.Ranks, "ranks", "n", 0, "number of ranks on this host")
	nodes.define(flags)
	flags.StringVar(&job.ID, "job-id", "", "the `name` that the job's parts share (default GOCCL_JOB_ID, or else a digest of the command; for a whole job, a new one)")
	flags.BoolVar(&job.Bind, "bind", false, "bind each rank to its own share of the allowed cores")
	flags.BoolVar(&job.NoPrefix, "no-prefix", false, "do not start each line of output with its rank")
	flags.IntVar(&job.MaxRestarts, "max-restarts", 0, "how many failed ranks to replace, in all, while the others keep running")
	flags.Var((*timeflag.Value)(&job.Grace), "grace", "time from a rank's failure until the others get SIGTERM; with GOCCL_RECOVERY_ENABLE, never unless this is given")
	flags.Var((*timeflag.Value)(&job.KillAfter), "kill-after", "time from a signal that ends the job until SIGKILL")
	return cmd
}
