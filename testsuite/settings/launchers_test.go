//go:build linux

package settings

import (
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// The variables that launchers give to each of three processes on one host.
const (
	mpirun      = "OMPI_COMM_WORLD_RANK=# OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_RANK=# OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=n PMIX_RANK=# "
	mpiexec     = "PMI_RANK=# PMI_SIZE=3 MPI_LOCALRANKID=# MPI_LOCALNRANKS=3 "
	mpiexecPort = "PMI_ID=# PMI_PORT=127.0.0.1:7 MPI_LOCALRANKID=# MPI_LOCALNRANKS=3 "
	srun        = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=# "
	ascend      = "RANK_ID=# RANK_SIZE=3 "
)

// The variables that launchers give to a single process.
const (
	oneByImage    = "RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 MASTER_ADDR=localhost MASTER_PORT=29500 "
	oneByTorchrun = oneByImage + "LOCAL_WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none "
	oneByMpirun   = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1 PMIX_NAMESPACE=n "
	oneBySrun     = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 "
)

func TestInheritedSizeOfOneYieldsToTheLauncher(t *testing.T) {
	for name, env := range map[string]string{
		"mpirun":                  oneByImage + mpirun,
		"mpiexec":                 oneByImage + mpiexec,
		"srun":                    oneByImage + srun,
		"Ascend script":           oneByImage + ascend,
		"mpiexec inside one task": oneBySrun + oneByImage + mpiexec,
		"srun after PMI":          "PMI_RANK=0 PMI_SIZE=1 " + srun,
		"srun after two others":   oneByImage + "RANK_ID=0 RANK_SIZE=1 " + srun,
		"PMI port with a size":    oneByImage + mpiexecPort + "PMI_SIZE=3",
	} {
		t.Run(name, func(t *testing.T) {
			wantOneJob(t, startEach(t, 3, env, rankCommand(t)...))
		})
	}
}

func TestSignsOfSeveralRanksAreRefused(t *testing.T) {
	for name, c := range map[string]struct{ env, named string }{
		"PMI port":                 {mpiexecPort, "PMI_SIZE"},
		"PMI port in a container":  {oneByImage + mpiexecPort, "PMI_SIZE"},
		"PMI port, one per host":   {"PMI_ID=# PMI_PORT=127.0.0.1:7 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1", "PMI_SIZE"},
		"torchrun and mpiexec":     {oneByTorchrun + mpiexec, "PMI_SIZE=3"},
		"two MPIs":                 {oneByMpirun + mpiexec, "PMI_SIZE=3"},
		"one task and a size":      {oneBySrun + "WORLD_SIZE=3", "WORLD_SIZE=3"},
		"two sizes and no rank":    {"WORLD_SIZE=1 PMI_SIZE=3", "PMI_SIZE"},
		"own size without a rank":  {"GOCCL_SIZE=1 " + mpiexec, "GOCCL_SIZE=1"},
		"local size only":          {"LOCAL_WORLD_SIZE=3", "LOCAL_WORLD_SIZE=3"},
		"local rank only":          {"LOCAL_RANK=2", "LOCAL_RANK=2"},
		"local size beyond size":   {oneByImage + "LOCAL_WORLD_SIZE=3", "LOCAL_WORLD_SIZE=3"},
		"PMIx rank only":           {"PMIX_RANK=2", "PMIX_RANK=2"},
		"torchrun's inputs only":   {"PET_NNODES=3 PET_NODE_RANK=#", "PET_NNODES=3"},
		"Ascend rank only":         {"RANK_ID=2", "RANK_ID=2"},
		"Ascend size only":         {"RANK_SIZE=3", "RANK_SIZE"},
		"pod with only an address": {"JOB_COMPLETION_INDEX=# GOCCL_COMM_ID=127.0.0.1:7", "WORLD_SIZE"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, p := range startEach(t, 3, c.env, rankCommand(t)...) {
				p.fails(t, c.named)
			}
		})
	}
}

func TestRanksThatAreMeantToBeAlone(t *testing.T) {
	for name, env := range map[string]string{
		"no launcher":          "",
		"container":            oneByImage,
		"batch script":         "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=3",
		"independent pods":     "JOB_COMPLETION_INDEX=#",
		"own rank and size":    mpiexec + "GOCCL_RANK=0 GOCCL_SIZE=1",
		"torchrun in srun":     srun + oneByTorchrun,
		"torchrun in srun PMI": srun + "PMI_RANK=# PMI_SIZE=3 PMIX_RANK=# " + oneByTorchrun,
		"mpirun in srun":       srun + oneByMpirun,
	} {
		t.Run(name, func(t *testing.T) {
			for _, p := range startEach(t, 3, env, rankCommand(t)...) {
				p.succeeds(t, "rank 0 of 1\n")
			}
		})
	}
}

func TestGocclRunNests(t *testing.T) {
	run := func(n string) []string { return []string{procs.Goccl(t), "run", "-n", n, "--"} }
	for _, n := range []string{"1", "2"} {
		for _, p := range startEach(t, 3, mpiexec, slices.Concat(run(n), rankCommand(t))...) {
			p.succeeds(t, "rank 0 of "+n+"\n")
		}
	}
	// Here goccl run is the outer launcher, and its variables would hide mpiexec's.
	inner := strings.Fields("env " + strings.ReplaceAll(mpiexec, "#", "0"))
	start(t, "", slices.Concat(run("1"), inner, rankCommand(t))...).fails(t, "PMI_SIZE=3")
}
