//go:build interop && linux

package interop

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// slurmConf needs the number of the last node. All state is in each host's own /run.
const slurmConf = `
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
AuthType=auth/munge
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldLogFile=/run/slurm/slurmctld.log
SlurmdLogFile=/run/slurm/slurmd.log
NodeName=host[0-%d] CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
`

// startNode lays Slurm's files ($1) over the host's /usr, and starts its daemons
// with a configuration ($2) and a key ($3).
const startNode = `
mount -n -t overlay -o "lowerdir=$1/usr:/usr" overlay /usr
mkdir -p /run/slurm/state /run/slurm/spool /run/munge
cd /run/slurm
printf %s "$2" >slurm.conf
(umask 077; printf %s "$3" >/run/munge/key)
munged --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
export SLURM_CONF=/run/slurm/slurm.conf
[ "$(uname -n)" != host0 ] || slurmctld
slurmd
`

// cluster is hosts with Slurm running.
type cluster struct {
	nodes []*hosts.Host
}

func newCluster(t *testing.T, n int) cluster {
	c, root, key := cluster{hosts.Alike(t, n, hosts.Spec{})}, slurmRoot(t), rand.Text()+rand.Text()
	for _, h := range c.nodes {
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(h.Name, h.Shell("tail -n 20 /run/slurm/*.log; false"))
			}
		})
		if err := h.Shell(startNode, root, fmt.Sprintf(slurmConf, n-1), key); err != nil {
			t.Fatalf("start Slurm on %s: %v", h.Name, err)
		}
	}
	output(c.start(t, "sh", "-c", fmt.Sprintf(`until [ "$(sinfo -h -t idle -o %%D)" = %d ]; do sleep 0.1; done`, n)))
	return c
}

// start runs a command on the first node, whose /usr has programs that this process cannot see.
func (c cluster) start(t *testing.T, words ...string) *process {
	return start(t, c.nodes[0], slices.Concat([]string{"SLURM_CONF=/run/slurm/slurm.conf", "env"}, words)...)
}

// batch runs sbatch with args, and returns the output of the job once it has succeeded.
func (c cluster) batch(t *testing.T, variables []string, args ...string) string {
	file := filepath.Join(t.TempDir(), "out")
	// sbatch --wait looks less and less often, so a short job is polled for.
	const script = `id=$(sbatch --parsable --output "$0" "$@")
while [ -n "$(squeue -h -j "$id")" ]; do sleep 0.2; done
cat "$0"
scontrol show job "$id" | grep -q JobState=COMPLETED`
	return output(c.start(t, slices.Concat(variables, []string{"sh", "-ec", script, file}, args)...))
}

func exampleScript(t *testing.T) string {
	path, err := filepath.Abs("../../docs/examples/cluster/job.sbatch")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	wantRanks(t, output(c.start(t, "srun", "-n", "3", rank)), 0, 0, 0)
	wantRanks(t, output(c.start(t, "srun", "-n", "2", "--mpi=pmi2", rank)), 0, 0)
	wantRanks(t, output(c.start(t, "RANK=0", "WORLD_SIZE=1", "srun", "-n", "3", rank)), 0, 0, 0)
	wantRanks(t, output(c.start(t, "srun", "-n", "1", torchrun(t), "--standalone", "--nproc-per-node=2", "--no-python", rank)), 0, 0)
	wantBench(t, output(c.start(t, bench("srun", "-n", "2")...)), 2)
	wantRanks(t, c.batch(t, nil, "-n", "2", "--wrap", rank), 0) // outside a step
	wantRanks(t, c.batch(t, nil, "--nodes=1", exampleScript(t), rank), 0, 0, 0, 0)
}

func TestSlurmOnTwoHosts(t *testing.T) {
	t.Parallel()
	c, secret := newCluster(t, 2), []string{token}
	t.Run("srun", func(t *testing.T) {
		wantRanks(t, output(c.start(t, token, "srun", "-N", "2", "-n", "3", "-m", "cyclic", rank)), 0, 1, 0)
		wantRanks(t, output(c.start(t, token, "srun", "-N", "2", "-n", "2", "--mpi=pmi2", rank)), 0, 1)
		wantFailure(c.start(t, "srun", "-N", "2", "-n", "2", rank), "GOCCL_TOKEN")
	})
	t.Run("example", func(t *testing.T) {
		wantRanks(t, c.batch(t, nil, exampleScript(t), rank), 0, 0, 0, 0, 1, 1, 1, 1)
	})
	t.Run("goccl run", func(t *testing.T) {
		script := "goccl run -n 2 --nnodes 2 --node-rank $SLURM_NODEID " + rank
		wantRanks(t, output(c.start(t, token, "srun", "-N", "2", "sh", "-c", script)), 0, 0, 1, 1)
	})
	eachMPI(t, func(t *testing.T, m mpi) {
		script := strings.Join(m.command(t, "-n", "4", rank), " ")
		wantRanks(t, c.batch(t, secret, "-N", "2", "--ntasks-per-node=2", "--wrap", script), 0, 0, 1, 1)
	})
}
