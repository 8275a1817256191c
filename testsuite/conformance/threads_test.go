//go:build linux

package conformance

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// Each call is just large enough to use several threads, and has an odd length. It must
// pass the oracle's check, which allows a mean some error, and give the same bits as on one thread.
func TestBitsDoNotDependOnThreads(t *testing.T) {
	sum := oracle.Form{Collective: tuning.AllReduce}
	scaled := func(c tuning.Collective) oracle.Form { return oracle.Form{Collective: c, Scaled: true} }
	for _, job := range []struct {
		hosts    string
		settings []string
		calls    []oracle.Call
	}{
		{"aa", nil, []oracle.Call{
			{Form: sum, Type: dtype.F32, Op: ccl.Sum, Ordered: true},
			{Form: sum, Type: dtype.F64, Op: ccl.Sum, Ordered: true, InPlace: true, Alloc: true},
			{Form: sum, Type: dtype.Bool, Op: ccl.BitXor},
			{Form: scaled(tuning.AllReduce), Type: dtype.C64, Op: ccl.Sum, InPlace: true},
			{Form: scaled(tuning.AllReduce), Type: dtype.F16, Op: ccl.Sum, Ordered: true},
			{Form: oracle.Form{Collective: tuning.Send, Tagged: true}, Type: dtype.U8, Root: 1},
		}},
		{"aaa", []string{"GOCCL_DETERMINISTIC=true"}, []oracle.Call{
			{Form: sum, Type: dtype.F16, Op: ccl.Avg, Ordered: true, Alloc: true},
			{Form: scaled(tuning.AllReduce), Type: dtype.F8E4M3, Op: ccl.Sum, Ordered: true, InPlace: true},
			{Form: scaled(tuning.ReduceScatter), Type: dtype.F16, Op: ccl.Sum, Ordered: true},
			{Form: scaled(tuning.Reduce), Type: dtype.F8E5M2, Op: ccl.Sum, Ordered: true, Root: 2},
			{Form: scaled(tuning.Reduce), Type: dtype.BF16, Op: ccl.Sum, Ordered: true, Root: 1},
			{Form: oracle.Form{Collective: tuning.Broadcast}, Type: dtype.I16, Root: 1},
		}},
		// A ring sends partial results, so these are widened.
		{"aaa", []string{"GOCCL_ALGO=Ring"}, []oracle.Call{
			{Form: sum, Type: dtype.I64, Op: ccl.Avg},
			{Form: scaled(tuning.AllReduce), Type: dtype.F16, Op: ccl.Sum, InPlace: true},
		}},
		// The hosts' partial means have different weights.
		{"aabbb", []string{"GOCCL_ALGO=Hierarchy", "GOCCL_COMPRESS_FLOAT32=bfloat16"}, []oracle.Call{
			{Form: sum, Type: dtype.BF16, Op: ccl.Avg},
			{Form: sum, Type: dtype.F32, Op: ccl.Sum},
		}},
	} {
		t.Run(fmt.Sprint(job.hosts, job.settings), func(t *testing.T) {
			one := ranks.On(t, job.hosts, append(job.settings, "GOCCL_THREADS=1")...)
			four := ranks.On(t, job.hosts, append(job.settings, "GOCCL_THREADS=4")...)
			for i, call := range job.calls {
				call.Count, call.Seed = int(tuning.ThreadsFrom)/call.Type.Size()+1001, i
				want, got := memoryAfter(t, one, call), memoryAfter(t, four, call)
				for rank := range want {
					if !bytes.Equal(got[rank], want[rank]) {
						t.Errorf("%v: rank %d has other bits with four threads", call, rank)
					}
				}
			}
		})
	}
}

// memoryAfter makes a call and checks it, and returns a copy of each rank's buffers.
func memoryAfter(t *testing.T, comms []*ccl.Comm, call oracle.Call) [][]byte {
	copies := make([][]byte, len(comms))
	ranks.Must(t, comms, func(c *ccl.Comm) error {
		trial, err := call.Prepare(c)
		if err != nil {
			return err
		}
		err = trial.Issue(t.Context(), c)
		memory, _, _ := trial.Layout()
		copies[c.Rank()] = bytes.Clone(memory)
		return trial.Finish(err)
	})
	return copies
}
