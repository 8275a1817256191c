package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/errcode"
)

const (
	torchrunEnv = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 MASTER_ADDR=n1 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=2 "
	partEnv     = "GOCCL_RANK=3 GOCCL_SIZE=4 GOCCL_LOCAL_RANK=1 GOCCL_LOCAL_SIZE=2 "
	sbatchEnv   = "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=16 SLURM_LOCALID=0 SLURM_NODEID=0 "
	srunEnv     = sbatchEnv + "SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=7 SLURM_PROCID=6 SLURM_NODEID=3 SLURM_STEP_TASKS_PER_NODE=2(x3),1 "
)

func jobIn(t *testing.T, env string) (Job, error) {
	s := isolate(t)
	s.setenv(strings.Fields(env)...)
	return s.load(nil).Job()
}

// placement is the part of a Job that does not depend on other hosts.
type placement struct {
	Launcher                         string
	Rank, Size, LocalRank, LocalSize int
	ID                               string
}

func TestJob(t *testing.T) {
	alone := placement{Size: 1, LocalSize: 1}
	torchrun := placement{"torchrun", 5, 8, 1, 4, "torchrun/none/n1/29500/2"}
	srun := placement{"slurm", 6, 7, 0, 1, "slurm/77/3/"}
	for name, c := range map[string]struct {
		env  string
		want placement
	}{
		"alone":               {"", alone},
		"size one":            {"GOCCL_SIZE=1", alone},
		"batch script":        {sbatchEnv, alone},
		"goccl run":           {"GOCCL_RANK=1 GOCCL_SIZE=2 GOCCL_JOB_ID=j", placement{"goccl", 1, 2, -1, -1, "j"}},
		"by hand":             {"GOCCL_RANK=1 GOCCL_SIZE=2", placement{"goccl", 1, 2, -1, -1, ""}},
		"torchrun":            {torchrunEnv, torchrun},
		"srun":                {srunEnv, srun},
		"srun, repeated node": {srunEnv + "SLURM_NODEID=2", placement{"slurm", 6, 7, 0, 2, srun.ID}},
		"srun, unknown node":  {srunEnv + "SLURM_NODEID=4", placement{"slurm", 6, 7, 0, -1, srun.ID}},
		"torchrun in srun":    {srunEnv + torchrunEnv, torchrun},
		"size exported":       {srunEnv + "WORLD_SIZE=7", srun},
		"ranks mapped":        {srunEnv + "RANK=6 WORLD_SIZE=7", placement{"torchrun", 6, 7, 0, 1, srun.ID}},
		"srun with PMI":       {srunEnv + "PMI_RANK=6 PMI_SIZE=7 GOCCL_JOB_ID=j", placement{"hydra", 6, 7, 0, 1, "j"}},
		"rank overridden":     {torchrunEnv + "GOCCL_RANK=2", placement{"goccl", 2, 8, 1, 4, torchrun.ID}},
		"all overridden":      {"RANK=x GOCCL_RANK=0 GOCCL_SIZE=2 GOCCL_JOB_ID=j MASTER_PORT=1", placement{"goccl", 0, 2, -1, -1, "j"}},
		"part of goccl run":   {partEnv, placement{"goccl", 3, 4, 1, 2, ""}},
		"pod without a size":  {"JOB_COMPLETION_INDEX=2", alone},
		"pod":                 {"JOB_COMPLETION_INDEX=2 GOCCL_SIZE=3", placement{"goccl", 2, 3, -1, -1, ""}},
		"pod, PyTorch's size": {"JOB_COMPLETION_INDEX=2 WORLD_SIZE=3", placement{"kubernetes", 2, 3, -1, -1, ""}},
		"torchrun in a pod":   {"JOB_COMPLETION_INDEX=1 PET_NPROC_PER_NODE=4 " + torchrunEnv, torchrun},
		"goccl run in a pod":  {"JOB_COMPLETION_INDEX=1 WORLD_SIZE=2 " + partEnv, placement{"goccl", 3, 4, 1, 2, ""}},
		"PyTorchJob":          {"RANK=1 WORLD_SIZE=2 PET_NPROC_PER_NODE=auto", placement{"torchrun", 1, 2, -1, -1, ""}},
		"PyTorchJob, by pods": {"RANK=1 WORLD_SIZE=8 PET_NPROC_PER_NODE=4 GOCCL_SIZE=2", placement{"goccl", 1, 2, -1, -1, ""}},
		"ascend":              {"RANK_ID=1 RANK_SIZE=2", placement{"ascend", 1, 2, -1, -1, ""}},
		"size from the table": {"RANK_ID=1 RANK_TABLE_FILE=/t", placement{"ascend", 1, 0, -1, -1, ""}},
		"stray RANK_ID":       {"RANK_ID=0", alone},
		"stray rank table":    {"RANK_TABLE_FILE=/t", alone},
		"open mpi": {
			"OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_NAMESPACE=prterun-h-9@1",
			placement{"openmpi", 2, 3, 2, 3, "openmpi/prterun-h-9@1"},
		},
		"hydra without a socket": {
			"PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2",
			placement{"hydra", 1, 2, 1, 2, fmt.Sprint("hydra/", os.Getppid())},
		},
	} {
		t.Run(name, func(t *testing.T) {
			job, err := jobIn(t, c.env)
			got := placement{job.Launcher, job.Rank, job.Size, job.LocalRank, job.LocalSize, job.ID}
			if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
				t.Errorf("error %v, difference (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestBadJob(t *testing.T) {
	for env, want := range map[string]string{
		"GOCCL_RANK=0":                       "GOCCL_RANK is set, but GOCCL_SIZE is not",
		"GOCCL_SIZE=2":                       "GOCCL_SIZE is set, but GOCCL_RANK is not",
		"RANK=0":                             "RANK is set, but WORLD_SIZE is not",
		"WORLD_SIZE=4":                       "WORLD_SIZE is set, but RANK is not",
		"GOCCL_RANK=2 GOCCL_SIZE=2":          "GOCCL_RANK=2 must be less than GOCCL_SIZE=2",
		"PMI_RANK=3 PMI_SIZE=4 GOCCL_SIZE=2": "PMI_RANK=3 must be less than GOCCL_SIZE=2",
		"RANK=-1 WORLD_SIZE=2":               `RANK="-1" is not a rank`,
		"RANK=0 WORLD_SIZE=0":                `WORLD_SIZE="0" is not a number of ranks`,
	} {
		t.Run(env, func(t *testing.T) {
			_, err := jobIn(t, env)
			wantInvalid(t, err, want)
		})
	}
}

func TestPodsAreNotProcesses(t *testing.T) {
	_, err := jobIn(t, "RANK=1 WORLD_SIZE=8 PET_NPROC_PER_NODE=4")
	if !errors.Is(err, errcode.InvalidUsage) || !strings.Contains(err.Error(), "RANK counts pods") {
		t.Errorf("got %v", err)
	}
}

func TestOptionOverridesGocclRun(t *testing.T) {
	s := isolate(t)
	s.setenv(strings.Fields(partEnv)...)
	job, err := s.load(map[string]string{"GOCCL_SIZE": "5"}).Job()
	if err != nil || job.Size != 5 || job.LocalSize != -1 {
		t.Errorf("got %+v, %v; want size 5 and an unknown local size", job, err)
	}
	s.wantLog()
}
