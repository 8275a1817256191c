package shm

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Protocols lists what this CPU can run. LL128 needs stores to become visible
// in program order, or each of its lines would need a barrier.
func Protocols() []tuning.Protocol {
	if runtime.GOARCH == "amd64" {
		return tuning.Protocols()
	}
	return []tuning.Protocol{tuning.LL, tuning.Simple}
}

// The functions below are the reference implementations of order_amd64.s.

// publishPlain stores the signature, its Call last, and then the flag, after all earlier stores.
func publishPlain(h *header, sig *plan.Signature, flag uint64) {
	atomic.StoreUint64(&h.signature.Data, sig.Data)
	atomic.StoreUint64(&h.signature.History, sig.History)
	atomic.StoreUint64(&h.signature.Call, sig.Call)
	atomic.StoreUint64(&h.flag, flag)
}

type line struct {
	data [lineData]byte
	flag uint64
}

// packPlain spreads bytes from src over lines, and sets each line's flag after its data.
func packPlain(lines, src unsafe.Pointer, bytes int, flag uint64) {
	rest := unsafe.Slice((*byte)(src), bytes)
	for i := 0; len(rest) > 0; i++ {
		l := (*line)(unsafe.Add(lines, i*Line))
		rest = rest[copy(l.data[:], rest):]
		atomic.StoreUint64(&l.flag, flag)
	}
}

// unpackPlain gathers up to bytes into dst, stops at the first line without the
// flag, and returns how many it gathered.
func unpackPlain(dst, lines unsafe.Pointer, bytes int, flag uint64) int {
	rest := unsafe.Slice((*byte)(dst), bytes)
	for i := 0; len(rest) > 0; i++ {
		l := (*line)(unsafe.Add(lines, i*Line))
		if atomic.LoadUint64(&l.flag) != flag {
			break
		}
		rest = rest[copy(rest, l.data[:]):]
	}
	return bytes - len(rest)
}
