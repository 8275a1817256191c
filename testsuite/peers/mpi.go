//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/testsuite/internal/conda"
)

// mpi is one MPI library.
type mpi struct {
	name      string
	pkg       string // its conda-forge package
	headerPkg string // the package whose mpi.h fits it

	// settings returns mpiexec's options and environment, given where the
	// package is installed and how many CPUs the job may use.
	settings func(prefix string, cpus int) (args, env []string)
}

// hydraLocal keeps the launcher of MPICH and Intel MPI on loopback. Naming a
// host as well would make Intel's look up the host's addresses in the DNS.
var hydraLocal = []string{"-launcher", "fork", "-iface", "lo"}

// fabricsLocal keeps UCX and libfabric on shared memory and loopback.
var fabricsLocal = []string{"UCX_TLS=self,sm", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"}

var mpis = []mpi{
	{
		name: "openmpi", pkg: "openmpi", headerPkg: "openmpi",
		settings: func(_ string, cpus int) (args, env []string) {
			// Open MPI yields while it waits if it has more ranks than slots.
			return []string{"--allow-run-as-root", "--oversubscribe", "--host", "localhost:" + strconv.Itoa(cpus)},
				[]string{"OMPI_MCA_btl=self,sm"}
		},
	},
	{
		name: "mpich", pkg: "mpich", headerPkg: "mpich",
		settings: func(string, int) (args, env []string) { return hydraLocal, nil },
	},
	{
		name: "intelmpi", pkg: "impi_rt", headerPkg: "mpich",
		settings: func(prefix string, _ int) (args, env []string) {
			// The variables that activating the package would set.
			lib := filepath.Join(prefix, "lib")
			return hydraLocal, []string{"I_MPI_ROOT=" + prefix, "LD_LIBRARY_PATH=" + lib, "FI_PROVIDER_PATH=" + lib}
		},
	},
}

func mpiNames() []string {
	var names []string
	for _, m := range mpis {
		names = append(names, m.name)
	}
	return names
}

// prepare installs m if need be and builds the loop against it.
func (m mpi) prepare(ctx context.Context, b *bench, progress io.Writer) (*library, error) {
	prefix, err := conda.Install(ctx, m.pkg, progress)
	if err != nil {
		return nil, fmt.Errorf("%w; --peers none times goccl alone", err)
	}
	headerPrefix, err := conda.Install(ctx, m.headerPkg, progress)
	if err != nil {
		return nil, err
	}
	program := filepath.Join(b.dir, m.name)
	lib := filepath.Join(prefix, "lib")
	err = buildLoop(ctx, program, mpiCalls, "-I"+filepath.Join(headerPrefix, "include"), "-L"+lib, "-Wl,-rpath,"+lib, "-lmpi")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.name, err)
	}
	commands := func(ctx context.Context, dir runDir) []*exec.Cmd {
		args, env := m.settings(prefix, b.allowed)
		args = slices.Clone(args)
		if b.TCP {
			env = append(env, openMPIOnTCP...)
		}
		for rank := range b.ranks {
			if rank > 0 {
				args = append(args, ":")
			}
			args = slices.Concat(args, []string{"-n", "1"}, b.bound(rank, program, string(dir)))
		}
		cmd := exec.CommandContext(ctx, filepath.Join(prefix, "bin", "mpiexec"), args...)
		cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), affectsMPI), fabricsLocal, env)
		return []*exec.Cmd{cmd}
	}
	return &library{name: m.name, commands: commands}, nil
}

// affectsMPI reports whether an inherited variable could change an MPI's
// defaults, load another MPI, or send ranks to other hosts.
func affectsMPI(variable string) bool {
	prefixes := []string{
		"OMPI_", "OPAL_", "PRTE_", "PMIX_", "PMI_", "MPIR_", "MPICH_", "HYDRA_", "I_MPI_",
		"UCX_", "FI_", "SLURM_", "PBS_", "LSB_", "LD_LIBRARY_PATH=",
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}
