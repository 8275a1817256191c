package cudaipc

import (
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// check compares a call with those of the other ranks, on the host communicator. A collective is a barrier
// there that has the collective's signature. A send is a message with its count and type.
type check struct {
	args      call.Args
	work      comm.Work
	signature plan.Signature
	// sent is the Data of the sender's signature. A receive has it once work has ended.
	sent uint64
}

func newCheck(c *native.Call) *check {
	k := new(check)
	if c.IsPointToPoint() {
		k.signature.Data = plan.DataWord(c.Count, c.Type, 0)
		k.sent = k.signature.Data
		word := call.Buffer{Data: unsafe.Pointer(&k.sent), Count: 1}
		k.args = call.Args{Collective: c.Collective, Type: dtype.U64, Peer: c.Root, Dst: word, Src: word}
		return k
	}
	k.signature = plan.Signature{Data: plan.DataWord(c.Count, c.Type, c.Op), Call: plan.CallWord(0, c.Root, c.Collective, 0, 0)}
	k.args = call.Args{Collective: tuning.Barrier, SignedAs: &k.signature}
	return k
}

// wait returns nil once the call is known to match. It is safe from any goroutine.
func (k *check) wait(host *comm.Comm) error {
	if err := k.work.Wait(); err != nil {
		return err
	}
	switch {
	case !k.args.IsPointToPoint():
		return host.RequireAll(k.work.Live())
	case k.sent != k.signature.Data:
		return diagnose.SendMismatch(k.args.Peer, host.Rank(), (&plan.Signature{Data: k.sent}).Elements(), k.signature.Elements()).InCall(k.args.Name())
	}
	return nil
}
