package config

import (
	"net/netip"
	"strings"
	"testing"
)

const (
	twoRanks   = "GOCCL_RANK=1 GOCCL_SIZE=2 "
	mpirunEnv  = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1 PMIX_NAMESPACE=a "
	mpiexecEnv = "PMI_RANK=0 PMI_SIZE=2 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 "
	hostsEnv   = "SLURM_JOB_NODELIST=10.0.0.[1-9] "
	stepEnv    = srunEnv + hostsEnv + "SLURM_STEP_NODELIST=10.0.0.[4-7] "
)

func goodJob(t *testing.T, env string) Job {
	t.Helper()
	job, err := jobIn(t, env)
	if err != nil {
		t.Fatalf("%s: %v", env, err)
	}
	return job
}

func TestAddress(t *testing.T) {
	const master = "MASTER_ADDR and MASTER_PORT+1"
	for env, want := range map[string][]string{
		twoRanks:                                 {"", ""},
		torchrunEnv:                              {"n1:29501", master},
		stepEnv + torchrunEnv:                    {"n1:29501", master},
		torchrunEnv + "GOCCL_COMM_ID=a:7":        {"a:7", "GOCCL_COMM_ID"},
		torchrunEnv + "MASTER_ADDR=fd00::1":      {"[fd00::1]:29501", master},
		torchrunEnv + "MASTER_ADDR=[fd00::1]":    {"[fd00::1]:29501", master},
		torchrunEnv + "MASTER_PORT=65535":        {"n1:65534", "MASTER_ADDR and MASTER_PORT-1"},
		mpirunEnv + "MASTER_ADDR=a":              {"a:29501", "MASTER_ADDR"},
		twoRanks + "MASTER_ADDR=a MASTER_PORT=7": {"a:8", master},

		// A job on one host needs no address.
		torchrunEnv + "LOCAL_WORLD_SIZE=8 MASTER_PORT=x":                   {"", ""},
		twoRanks + "MASTER_ADDR=localhost MASTER_PORT=0":                   {"", ""},
		stepEnv + "SLURM_STEP_TASKS_PER_NODE=7(x4) SLURM_STEP_NODELIST=n[": {"", ""},
	} {
		job := goodJob(t, env)
		same(t, want, []string{job.Address, job.AddressFrom})
	}
}

func TestBadAddress(t *testing.T) {
	for env, want := range map[string]string{
		torchrunEnv + "MASTER_PORT=65536":    `MASTER_PORT="65536" is not a port`,
		torchrunEnv + "MASTER_ADDR=n1:80":    `MASTER_ADDR="n1:80" is not a host name`,
		stepEnv + "SLURM_STEP_NODELIST=n[1-": `SLURM_STEP_NODELIST="n[1-" is not a list of hosts`,
	} {
		_, err := jobIn(t, env)
		wantInvalid(t, err, want, "GOCCL_COMM_ID")
	}
}

func TestSlurmAddress(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range []struct {
		host string
		envs []string // of one job's ranks
	}{
		{"10.0.0.4", []string{stepEnv, stepEnv + "SLURM_PROCID=0 SLURM_NODEID=0"}},
		{"10.0.0.4", []string{stepEnv + "SLURM_STEP_ID=4"}},
		{"10.0.0.4", []string{stepEnv + "SLURM_JOB_ID=78"}},
		{"10.0.0.4", []string{stepEnv + "SLURM_STEP_ID=5 PMI_RANK=6 PMI_SIZE=7"}}, // srun --mpi=pmi2
		// mpirun starts the first host's ranks itself, and the others' through a step.
		{"10.0.0.1", []string{sbatchEnv + hostsEnv + mpirunEnv, stepEnv + "SLURM_STEP_NUM_TASKS=2 " + mpirunEnv}},
		{"10.0.0.1", []string{sbatchEnv + hostsEnv + mpirunEnv + "PMIX_NAMESPACE=b"}},
		{"10.0.0.1", []string{sbatchEnv + hostsEnv + mpiexecEnv, stepEnv + "SLURM_STEP_NUM_TASKS=2 " + mpiexecEnv}},
		// Parts of goccl run, each in a step of its own.
		{"10.0.0.1", []string{sbatchEnv + hostsEnv + partEnv + "SLURM_JOB_ID=9", stepEnv + partEnv + "SLURM_JOB_ID=9 SLURM_STEP_NUM_TASKS=1"}},
	} {
		first := goodJob(t, c.envs[0])
		address, err := netip.ParseAddrPort(first.Address)
		if err != nil || address.Addr().String() != c.host || address.Port() < 1024 || address.Port() >= 32768 || seen[first.Address] {
			t.Errorf("%s: got %q, want %s and a fixed port of the job's own", c.envs[0], first.Address, c.host)
		}
		seen[first.Address] = true
		for _, env := range c.envs[1:] {
			job := goodJob(t, env)
			same(t, []string{first.Address, first.Name}, []string{job.Address, job.Name})
		}
	}
}

func TestName(t *testing.T) {
	for env, want := range map[string]string{
		twoRanks:                        "",
		torchrunEnv:                     "torchrun/none",
		torchrunEnv + "GOCCL_JOB_ID=j":  "j",
		stepEnv:                         "slurm/77/3/",
		stepEnv + "RANK=6 WORLD_SIZE=7": "slurm/77/3/",
		stepEnv + partEnv:               "",
		mpirunEnv:                       "openmpi/a",
		mpiexecEnv:                      "",
	} {
		if got := goodJob(t, env).Name; got != want {
			t.Errorf("%s: got %q, want %q", env, got, want)
		}
	}
}

func TestFirstHost(t *testing.T) {
	for list, want := range map[string]string{
		"n1": "n1", "a,b[1-2]": "a", "n[008-010,15],login": "n008", "n[7,9]": "n7", "r[0-1]b[2-3]-ib,x": "r0b2-ib",
		"": "", ",a": "", "n[": "", "n[]": "", "n[1,": "", "n[a-b]": "", "n]": "", strings.Repeat("[", 1000): "",
	} {
		if got := firstHost(list); got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}
