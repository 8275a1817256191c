//go:build interop && linux

package interop

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

// mpi is an MPI's launcher.
type mpi struct {
	pkg     string
	options []string
	// remote returns the options that put two ranks on each host, with agent in the place of ssh.
	remote func(agent string) []string
	export func(name string) []string // passes a variable to all ranks
}

var mpis = []mpi{
	{
		pkg: "openmpi", options: []string{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"},
		remote: func(agent string) []string {
			return []string{"--prtemca", "plm_ssh_agent", agent, "--host", "host0:2,host1:2"}
		},
		export: func(name string) []string { return []string{"-x", name} },
	},
	{
		pkg: "mpich",
		remote: func(agent string) []string {
			return []string{"-launcher", "rsh", "-launcher-exec", agent, "-hosts", "host0:2,host1:2"}
		},
		export: func(string) []string { return nil },
	},
}

func (m mpi) command(t *testing.T, args ...string) []string {
	return slices.Concat([]string{fromConda(t, m.pkg, "mpiexec")}, m.options, args)
}

func eachMPI(t *testing.T, test func(*testing.T, mpi)) {
	for _, m := range mpis {
		t.Run(m.pkg, func(t *testing.T) { test(t, m) })
	}
}

func TestMPI(t *testing.T) {
	t.Parallel()
	eachMPI(t, func(t *testing.T, m mpi) {
		h := hosts.New(t, hosts.Spec{})[0]
		ranks := start(t, h, m.command(t, "-n", "3", "sh", "-c", rank+"; exit $?")...)
		table := start(t, h, bench(m.command(t, "-n", "2")...)...)
		wantRanks(t, output(ranks), 0, 0, 0)
		wantBench(t, output(table), 2)
	})
}

func TestMPIWithInheritedVariables(t *testing.T) {
	t.Parallel()
	eachMPI(t, func(t *testing.T, m mpi) {
		h := hosts.New(t, hosts.Spec{})[0]
		inherited := []string{"RANK=0", "WORLD_SIZE=1"}
		wantRanks(t, output(start(t, h, slices.Concat(inherited, m.command(t, "-n", "3", rank))...)), 0, 0, 0)
	})
}

func TestMPINestedWithGocclRun(t *testing.T) {
	t.Parallel()
	eachMPI(t, func(t *testing.T, m mpi) {
		h := hosts.New(t, hosts.Spec{})[0]
		run := []string{goccl, "run", "-n", "1", "--"}
		out := output(start(t, h, slices.Concat(m.command(t, "-n", "2"), run, []string{rank})...))
		if strings.Count(out, "rank 0 of 1") != 2 {
			t.Errorf("want two jobs of one rank in:\n%s", out)
		}
		wantFailure(start(t, h, slices.Concat(run, m.command(t, "-n", "3", rank))...), "SIZE=3")
	})
}

func TestMPICHWithPMIPort(t *testing.T) {
	t.Parallel()
	h := hosts.New(t, hosts.Spec{})[0]
	command := []string{fromConda(t, "mpich", "mpiexec"), "-pmi-port", "-n", "3", rank}
	wantFailure(start(t, h, command...), "PMI_SIZE")
	wantRanks(t, output(start(t, h, append([]string{"PMI_SIZE=3"}, command...)...)), 0, 0, 0)
}

// writeAgent returns a program that, like rsh, runs a command line on the host that it names.
func writeAgent(t *testing.T, all []*hosts.Host) string {
	script := "#!/bin/sh\nhost=$1; shift\ncase $host in\n"
	for _, h := range all {
		enter := strings.Join(h.Command(t.Context(), "/bin/sh").Args, "' '")
		script += fmt.Sprintf("%s) exec env -i PATH=\"$PATH\" HOME=\"$HOME\" '%s' -c \"$*\";;\n", h.Name, enter)
	}
	agent := filepath.Join(t.TempDir(), "agent")
	// A file that this process has open for writing while it forks cannot be run.
	if err := all[0].Shell(`printf %s "$2" >"$1"; chmod +x "$1"`, agent, script+"esac\nexit 1\n"); err != nil {
		t.Fatal(err)
	}
	return agent
}

func TestMPIOnTwoHosts(t *testing.T) {
	t.Parallel()
	eachMPI(t, func(t *testing.T, m mpi) {
		h := hosts.Alike(t, 2, hosts.Spec{})
		options := slices.Concat(m.remote(writeAgent(t, h)), m.export("GOCCL_TOKEN"), m.export("GOCCL_CONNECT_TIMEOUT"), []string{"-n", "4"})
		command := slices.Concat([]string{token, "MASTER_ADDR=host0"}, m.command(t, options...), m.export("MASTER_ADDR"), []string{rank})
		wantRanks(t, output(start(t, h[0], command...)), 0, 0, 1, 1)
		wantFailure(start(t, h[0], slices.Concat([]string{token}, m.command(t, options...), []string{rank})...), "GOCCL_COMM_ID")
	})
}
