//go:build interop && linux

package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
)

// numpyRank joins as rank 1 with the id on its input. Its record reaches Go through the C library's description of it.
const numpyRank = `
import goccl, numpy as np
particle = np.dtype([("alive", "?"), ("position", "f8", 6), ("phase", "c8"), ("id", "i4")], align=True)
with goccl.init_rank(2, bytes.fromhex(input()), 1) as comm:
    both = np.zeros(2, particle)
    comm.all_gather(both, np.array([(True, [1, 2, 3, 4, 5, 6], 2j, 7)], particle))
    comm.verify(both)
    comm.send(both[:1], 0)
`

func TestGoStructsMatchNumPyRecords(t *testing.T) {
	t.Parallel()
	type particle struct {
		Alive    bool
		Position [2][3]float64
		Phase    complex64
		ID       int32
	}
	cmd := exec.CommandContext(t.Context(), "env", withPackage(t, pythonProgram(t, "python"), "-c", numpyRank)...)
	id, err := ccl.NewLocalID(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stdin, cmd.Stderr = strings.NewReader(fmt.Sprintf("%x\n", id[:])), os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	c, err := ccl.InitRank(ctx, 2, id, 0)
	if err != nil {
		t.Fatal(err)
	}
	mine, both, returned := particle{Phase: 1, ID: -1}, make([]particle, 2), make([]particle, 1)
	err = errors.Join(ccl.AllGather(ctx, c, both, []particle{mine}), ccl.Verify(ctx, c, both), ccl.Recv(ctx, c, returned, 1), c.Close(), cmd.Wait())
	if want := (particle{true, [2][3]float64{{1, 2, 3}, {4, 5, 6}}, 2i, 7}); err != nil || both[1] != want || returned[0] != mine {
		t.Errorf("got %v, %v and %v", both, returned, err)
	}
}
