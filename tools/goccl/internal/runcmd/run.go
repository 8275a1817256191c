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

const description = `Start N copies of a program on this host, as the ranks of one job.

Each rank gets GOCCL_RANK, GOCCL_SIZE, GOCCL_LOCAL_RANK and GOCCL_LOCAL_SIZE,
and the job's GOCCL_JOB_ID and GOCCL_TOKEN, which is all that ccl.Init needs.
A job on one host gets a new id and token. The host's first rank reads the
standard input.

Output:
  Output is relayed in whole lines. A rank's standard output is a pseudo-terminal,
  as under mpirun, so C and Python write each line at once, and a crash loses
  none. If this command's own output is not a terminal, ranks get TERM=dumb, which
  turns off most programs' colours. Give --no-pty to a program that must not see
  a terminal, such as an interactive one or one that writes much binary data.

Failures:
  When a rank fails, the others have --grace to finish, then get SIGTERM, and
  after --kill-after SIGKILL. With GOCCL_RECOVERY_ENABLE=true they keep running,
  unless you give --grace. The exit status is that of the rank that caused the
  failure, 128+N if signal N killed it, or 126 or 127 if it could not start.

Restarts:
  With --max-restarts, only the failed rank is started again. It calls ccl.Init,
  and the others admit it with Comm.Grow. To work on until then, they need
  GOCCL_RECOVERY_ENABLE=true. Nothing is restarted once a rank has finished.
  GOCCL_RESTART_COUNT tells a process how often its rank has been replaced.

PyTorch:
  Ranks also get torchrun's variables, such as RANK, WORLD_SIZE and MASTER_ADDR,
  but not OMP_NUM_THREADS. This command serves the store at which they meet, so
  the store outlives rank 0. Across hosts that takes the port after the rendezvous.
  If you have set MASTER_ADDR or MASTER_PORT, both are left alone and rank 0 serves
  the store, unless you give --serve-store. Give --serve-store=false to a program
  that chooses the store's address itself.

Several hosts:
  Run the command once on each host, with the same -n and --nnodes and its own
  --node-rank. Each of these parts supervises only its own ranks. All need the
  same secret, in GOCCL_TOKEN or ~/.goccl/token. Parts meet only if their job ids
  match, and the default id is a digest of PROGRAM and its arguments. So give
  --job-id to parts whose commands differ.

Signals:
  SIGINT, SIGTERM, SIGHUP and SIGQUIT are passed to the ranks and end the job. A
  second Ctrl-C kills it at once. SIGUSR1 and SIGUSR2 are passed on, and Ctrl-Z
  suspends the job. Whatever the ranks start ends with the job, daemons included.

A time without a unit is in seconds. torchrun's --nproc-per-node, --rdzv-endpoint
and --rdzv-id work as -n, --rendezvous and --job-id, also with _ for -.`

// Command returns the command.
func Command() *cobra.Command {
	job := launch.Job{Grace: launch.DefaultGrace, KillAfter: launch.DefaultKillAfter}
	var nodes nodeFlags
	cmd := &cobra.Command{
		Use:   "run -n N [flags] [--] PROGRAM [ARG...]",
		Short: "Run N ranks of a program on this host",
		Long:  description,
		Example: `  goccl run -n 4 -- ./train --epochs 3

  # 8 ranks on 2 hosts; on the first host, node0, give --node-rank 0
  goccl run -n 4 --nnodes 2 --node-rank 1 --rendezvous node0:29600 -- ./train

  GOCCL_RECOVERY_ENABLE=true goccl run -n 4 --max-restarts 3 -- ./train`,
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
			if !cmd.Flags().Changed("serve-store") {
				job.ServeStore = !launch.UserPlacesStore()
			}
			job.ContinueAfterFailure = !cmd.Flags().Changed("grace") && launch.Inherited(param.RecoveryEnable)
			return launch.Run(job)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.SortFlags = false
	flags.IntVarP(&job.Ranks, "ranks", "n", 0, "number of ranks on this host (required)")
	nodes.define(flags)
	flags.StringVar(&job.ID, "job-id", "", "the job's `name` (default: a new one; with --nnodes, GOCCL_JOB_ID or a digest of the command)")
	flags.BoolVar(&job.Bind, "bind", false, "divide the allowed cores among the ranks, and pin each rank to its share")
	flags.BoolVar(&job.NoPrefix, "no-prefix", false, "do not start each line of output with its rank")
	flags.BoolVar(&job.NoPTY, "no-pty", false, "make each rank's standard output a pipe, and not a pseudo-terminal")
	flags.IntVar(&job.MaxRestarts, "max-restarts", 0, "how many failed ranks to replace on this host, in all")
	flags.BoolVar(&job.ServeStore, "serve-store", false, "serve PyTorch's store, and set MASTER_ADDR and MASTER_PORT (default: true unless you have set either)")
	flags.Var((*timeflag.Value)(&job.Grace), "grace", "time from a rank's failure until the others get SIGTERM")
	flags.Var((*timeflag.Value)(&job.KillAfter), "kill-after", "time from SIGTERM or Ctrl-C until SIGKILL; raise it if ranks save their state then")
	return cmd
}
