package comm

import (
	"errors"
	"fmt"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// Each call is made twice, since a repeat takes a short cut of its own.
func TestExpressMatchesThePlan(t *testing.T) {
	const room = 4 << 20
	calls := func(t *testing.T, plain func(rank int) bool) func(c *Comm, dst, src unsafe.Pointer) error {
		return func(c *Comm, dst, src unsafe.Pointer) (err error) {
			c.engine.Plain = plain(c.rank)
			call := func(collective tuning.Collective, typ dtype.Type, op dtype.Op, block int) {
				for range 2 {
					r := blocksRequest(collective, typ, block, dst, src)
					r.Op, dst = op, unsafe.Add(dst, twinRanks*block*typ.Size())
					if err = errors.Join(err, c.Do(t.Context(), r)); c.prepared.express == c.engine.Plain {
						t.Errorf("%v of %d × %v: express is %v", collective, block, typ, c.prepared.express)
					}
				}
			}
			for _, collective := range tuning.Collectives() {
				for _, block := range []int{1, 7, 33} {
					for _, typ := range dtype.Types() {
						for _, op := range dtype.Ops() {
							if len(collective.Algorithms()) > 0 && op.Accepts(typ) && (op == dtype.Sum || collective.Reduces()) {
								call(collective, typ, op, block)
							}
						}
					}
				}
			}
			return err
		}
	}
	for _, p := range shm.Protocols() {
		run := func(plain func(rank int) bool) [][]byte {
			return outputs(t, Options{Params: map[string]string{"GOCCL_ALGO": "OneShot", "GOCCL_PROTO": p.String()}}, room, calls(t, plain))
		}
		want := run(func(int) bool { return true })
		wantSame(t, p.String(), run(func(int) bool { return false }), want)
		wantSame(t, fmt.Sprint(p, " beside the plan"), run(func(rank int) bool { return rank == 1 }), want)
	}
}
