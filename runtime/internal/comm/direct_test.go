package comm

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// The sum shows which plan ran: in rank order both ones are rounded away, while the hierarchy adds them first.
func TestSharedBuffersNeedNoCopyOnSeveralCaches(t *testing.T) {
	const count, big = 1 << 18, 1 << 24
	values := []float32{big, 0, 1, 1}
	sum := func(c *Comm, buf []float32, want float32) error {
		for i := range buf {
			buf[i] = values[c.rank]
		}
		b := Buffer{unsafe.Pointer(&buf[0]), len(buf)}
		err := c.Do(t.Context(), &Request{Collective: tuning.AllReduce, Type: dtype.F32, Op: dtype.Sum, Dst: b, Src: b})
		if i := slices.IndexFunc(buf, func(x float32) bool { return x != want }); err == nil && i >= 0 {
			err = fmt.Errorf("rank %d: element %d is %.0f, want %.0f", c.rank, i, buf[i], want)
		}
		return err
	}
	run := func(c *Comm) (err error) {
		sites := slices.Clone(c.sites)
		for rank := range sites {
			sites[rank].Node, sites[rank].Cache = 0, rank/2
		}
		c.settings.Sharers = 1
		if c.roster, err = designWithin(c.family, sites, c.layout); err != nil {
			return err
		}
		shared, err := c.Alloc(count, dtype.F32.Size())
		if err != nil {
			return err
		}
		return errors.Join(sum(c, unsafe.Slice((*float32)(shared), count), big), sum(c, make([]float32, count), big+2), Free(shared))
	}

	comms, err := InitAll(t.Context(), len(values), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	for _, c := range comms {
		running.Go(func() {
			if err := errors.Join(run(c), c.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
}
