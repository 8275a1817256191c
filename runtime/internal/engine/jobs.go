package engine

import (
	"unsafe"

	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/team"
)

// kernelJob divides a kernel's elements among threads. Each element's result depends on no other, so the bits are those of one thread.
type kernelJob struct {
	kernel kernels.Kernel
	args   *kernels.Args
}

func (j *kernelJob) RunPart(index, parts int) {
	from, to := team.Range(j.args.Count, index, parts)
	j.kernel.RunRange(j.args, from, to)
}

// fusedCopyJob does the same for the operands of opFusedCopy. Its Count is in bytes.
type fusedCopyJob kernels.Args

func (j *fusedCopyJob) RunPart(index, parts int) {
	if from, to := team.Range(j.Count, index, parts); from < to {
		memops.FusedCopy(unsafe.Add(j.Dsts[0], from), unsafe.Add(j.Srcs[0], from), unsafe.Add(j.Srcs[1], from), to-from, j.Stream > 0)
	}
}

// convertJob does the same for compute.convert. It never divides the values that compression scales together.
type convertJob struct {
	compute  *compute
	code     opcode
	dst, src unsafe.Pointer
	count    int
}

func (j *convertJob) RunPart(index, parts int) {
	const unit = compress.Block / 64 // team.Range returns multiples of 64.
	if from, to := team.Range((j.count+unit-1)/unit, index, parts); from < to {
		j.compute.convertRange(j.code, j.dst, j.src, compress.Range{From: from * unit, To: min(to*unit, j.count), Count: j.count})
	}
}
