//go:build linux

package settings

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

// freeAddress returns an address on loopback that nothing listens at.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// awaitListener returns once rank 0 serves the rendezvous.
func awaitListener(t *testing.T, address string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
			return
		}
	}
	t.Fatal("nothing listens at ", address)
}

// startPart starts one of a job's two parts. The words are further flags, and the program.
func startPart(t *testing.T, env, address string, nodeRank int, words ...string) *process {
	t.Helper()
	flags := []string{procs.Goccl(t), "run", "-n", "1", "--nnodes", "2", "--node-rank", strconv.Itoa(nodeRank), "--rendezvous", address}
	return start(t, "GOCCL_TOKEN="+procs.Secret+" "+env, slices.Concat(flags, words)...)
}

func TestJobsOnOnePortDoNotMix(t *testing.T) {
	for name, c := range map[string]struct {
		env  [2]string
		a, b []string
	}{
		"different commands": {a: rankCommand(t, "GOCCL_RETRY_COUNT=1"), b: rankCommand(t, "GOCCL_RETRY_COUNT=2")},
		"different ids": {
			a: append([]string{"--job-id", "a"}, rankCommand(t)...),
			b: append([]string{"--job-id", "b"}, rankCommand(t)...),
		},
		"different Slurm jobs": {
			env: [2]string{"SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0", "SLURM_JOB_ID=2 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1"},
			a:   rankCommand(t), b: rankCommand(t),
		},
	} {
		t.Run(name, func(t *testing.T) {
			address := freeAddress(t)
			a0 := startPart(t, c.env[0], address, 0, c.a...)
			awaitListener(t, address)
			// While only the other job's rank 0 is there, a rank 1 must not get through.
			startPart(t, c.env[1]+" GOCCL_CONNECT_TIMEOUT=1s", address, 1, c.b...).fails(t, "meets here")

			b1 := startPart(t, c.env[1], address, 1, c.b...)
			b0 := startPart(t, c.env[1], address, 0, c.b...)
			a1 := startPart(t, c.env[0], address, 1, c.a...)
			wantOneJob(t, []*process{a0, a1})
			wantOneJob(t, []*process{b0, b1})
		})
	}
}

func TestJobIDJoinsDifferentCommands(t *testing.T) {
	for name, c := range map[string]struct {
		env   string
		flags []string
	}{
		"flag":     {flags: []string{"--job-id", "one"}},
		"variable": {env: "GOCCL_JOB_ID=one"},
	} {
		t.Run(name, func(t *testing.T) {
			address := freeAddress(t)
			var parts []*process
			for i := range 2 {
				command := rankCommand(t, fmt.Sprint("GOCCL_RETRY_COUNT=", i+1))
				parts = append(parts, startPart(t, c.env, address, i, slices.Concat(c.flags, command)...))
			}
			wantOneJob(t, parts)
		})
	}
}
