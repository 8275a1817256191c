//go:build linux

package device

import (
	"os"
	"testing"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// onGPU returns a job whose ranks all use the first real GPU. It skips the test if they cannot.
func (v target) onGPU(t testing.TB, layout string) *procs.Job {
	t.Helper()
	if _, err := device.Open(nil, "cuda:0"); err != nil {
		t.Skipf("it needs a GPU: %v", err)
	}
	if _, err := device.Load(backend.NCCL); err != nil && !v.staged {
		t.Skipf("it needs NCCL: %v", err)
	}
	env := []string{deviceKey + "=cuda:0", "NCCL_SOCKET_IFNAME==lo", "NCCL_IB_DISABLE=1"}
	if visible, ok := os.LookupEnv("CUDA_VISIBLE_DEVICES"); ok {
		env = append(env, "CUDA_VISIBLE_DEVICES="+visible)
	}
	return v.jobWith(t, os.Getenv("LD_LIBRARY_PATH"), layout, env...)
}

func TestGPUMemory(t *testing.T) { run(t, staged.onGPU(t, "a"), copies) }

func TestGPUOneRankOfNCCL(t *testing.T) { run(t, nccl.onGPU(t, "a"), conforms) }

func TestGPUTwoStagedProcesses(t *testing.T) { run(t, staged.onGPU(t, "aa"), conforms) }
