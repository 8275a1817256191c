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
	// files are the patterns of all that it opens, apart from the libraries that those files link.
	files []string

	// settings returns mpiexec's options and environment, given where the
	// package is installed and how many CPUs the job may use.
	settings func(prefix string, cpus int) (args, env []string)
}

// hydraLocal keeps the launcher of MPICH and Intel MPI on loopback. Naming a
// host as well would make Intel's look up the host's addresses in the DNS.
var hydraLocal = []string{"-launcher", "fork", "-iface", "lo"}

// fabricsLocal keeps UCX and libfabric on shared memory and loopback.
var fabricsLocal = []string{"UCX_TLS=self,sm", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"}

// ucxSingleCopy is the module with which UCX copies straight between two processes.
const ucxSingleCopy = "lib/ucx/libuct_cma.so.0"

var mpis = []mpi{
	{
		name: "openmpi", pkg: "openmpi", headerPkg: "openmpi",
		files: []string{
			"bin/mpiexec", "bin/prterun", "lib/libmpi.so.??", "lib/pmix/*.so", ucxSingleCopy, "etc/*-mca-params.conf",
			"etc/prte-default-hostfile", "share/openmpi/help-*", "share/pmix/help-*", "share/prte/help-*",
		},
		settings: func(prefix string, cpus int) (args, env []string) {
			// Open MPI yields while it waits if it has more ranks than slots.
			return []string{"--allow-run-as-root", "--oversubscribe", "--host", "localhost:" + strconv.Itoa(cpus)},
				[]string{"OMPI_MCA_btl=self,sm", "OPAL_PREFIX=" + prefix, "PRTE_PREFIX=" + prefix, "PMIX_PREFIX=" + prefix}
		},
	},
	{
		name: "mpich", pkg: "mpich", headerPkg: "mpich",
		files:    []string{"bin/mpiexec", "bin/hydra_pmi_proxy", "lib/libmpi.so.??", ucxSingleCopy},
		settings: func(string, int) (args, env []string) { return hydraLocal, nil },
	},
	{
		name: "intelmpi", pkg: "impi_rt", headerPkg: "mpich",
		files: []string{
			"bin/mpiexec", "bin/hydra_*_proxy", "lib/libmpi.so.??", "lib/libfabric.so.1", "lib/libtcp-fi.so", "lib/librxm-fi.so",
			"opt/mpi/etc/tuning_*_shm-ofi.dat", "opt/mpi/etc/tuning_*_shm-ofi_tcp*.dat", "share/doc/mpi/licensing/*",
		},
		settings: func(prefix string, _ int) (args, env []string) {
			// The variables that activating the package would set.
			return hydraLocal, []string{"I_MPI_ROOT=" + prefix, "FI_PROVIDER_PATH=" + filepath.Join(prefix, "lib")}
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

// build installs m if need be, and builds the loop against it as program. It returns where m is installed.
func (m mpi) build(ctx context.Context, program string, progress io.Writer) (prefix string, err error) {
	prefix, err = conda.Install(ctx, m.pkg, progress)
	if err != nil {
		return "", fmt.Errorf("%w; --peers none times goccl alone", err)
	}
	headerPrefix, err := conda.Install(ctx, m.headerPkg, progress)
	if err != nil {
		return "", err
	}
	err = buildLoop(ctx, program, mpiCalls, "-I"+filepath.Join(headerPrefix, "include"), "-L"+filepath.Join(prefix, "lib"), "-lmpi")
	if err != nil {
		return "", fmt.Errorf("%s: %w", m.name, err)
	}
	return prefix, nil
}

// packed returns where m and its loop are in a folder of packed MPIs.
func (m mpi) packed(dir string) (prefix, program string) {
	prefix = filepath.Join(dir, m.name)
	return prefix, filepath.Join(prefix, "loop")
}

// pack writes into dir all that --mpis needs to time each MPI on another machine.
func pack(ctx context.Context, all []mpi, dir string, progress io.Writer) error {
	for _, m := range all {
		to, program := m.packed(dir)
		if err := os.MkdirAll(to, 0o777); err != nil {
			return err
		}
		prefix, err := m.build(ctx, program, progress)
		if err != nil {
			return err
		}
		if err := conda.Copy(ctx, prefix, to, m.files...); err != nil {
			return err
		}
	}
	return nil
}

// locate returns where m and its loop are, after building the loop unless it is packed.
func (m mpi) locate(ctx context.Context, b *bench, progress io.Writer) (prefix, program string, err error) {
	if b.packedMPIs == "" {
		program = filepath.Join(b.dir, m.name)
		prefix, err = m.build(ctx, program, progress)
		return prefix, program, err
	}
	dir, err := filepath.Abs(b.packedMPIs)
	if err != nil {
		return "", "", err
	}
	prefix, program = m.packed(dir)
	if _, err := os.Stat(program); err != nil {
		return "", "", fmt.Errorf("--mpis names a folder without %s: %w", m.name, err)
	}
	return prefix, program, nil
}

// prepare returns m as a library to measure.
func (m mpi) prepare(ctx context.Context, b *bench, progress io.Writer) (*library, error) {
	prefix, program, err := m.locate(ctx, b, progress)
	if err != nil {
		return nil, err
	}
	commands := func(ctx context.Context, dir runDir) []*exec.Cmd {
		args, env := m.settings(prefix, b.allowed())
		args = slices.Clone(args)
		env = append(env, "LD_LIBRARY_PATH="+filepath.Join(prefix, "lib"))
		if b.TCP {
			env = append(env, openMPIOnTCP...)
		}
		for rank := range b.ranks {
			if rank > 0 {
				args = append(args, ":")
			}
			args = slices.Concat(args, []string{"-n", "1"}, b.bound(b.cpus[rank], program, string(dir)))
		}
		cmd := exec.CommandContext(ctx, filepath.Join(prefix, "bin", "mpiexec"), args...)
		cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), affectsMPI), fabricsLocal, env)
		return []*exec.Cmd{cmd}
	}
	return &library{name: m.name, cpus: b.cpus, commands: commands}, nil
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
