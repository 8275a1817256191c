package collective

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// mixedGroup is two all-reduces, which may be fused, and perhaps a message round ranks 0 to 2.
type mixedGroup struct {
	first, second []int32
	sent, got     []int32
	tag, source   int
	hasMessage    bool
}

func (m *mixedGroup) record(ctx context.Context, g *ccl.Comm) error {
	err := errors.Join(ccl.AllReduce(ctx, g, m.first, m.first, ccl.Sum), ccl.AllReduce(ctx, g, m.second, m.second, ccl.Sum))
	if !m.hasMessage {
		return err
	}
	return errors.Join(err, ccl.SendTagged(ctx, g, m.sent, (g.Rank()+1)%3, m.tag), ccl.RecvTagged(ctx, g, m.got, m.source, m.tag, nil))
}

// check is given the sums that an all-reduce may have.
func (m *mixedGroup) check(sums []int32) error {
	for _, result := range [][]int32{m.first, m.second} {
		if len(result) > 0 && (slices.Min(result) != slices.Max(result) || !slices.Contains(sums, result[0])) {
			return fmt.Errorf("group %d: the sums are %d to %d", m.tag, slices.Min(result), slices.Max(result))
		}
	}
	if m.hasMessage && !slices.Equal(m.got, m.sent) {
		return fmt.Errorf("group %d: the message is wrong", m.tag)
	}
	return nil
}

// waitInEveryWay makes random groups, and awaits each in a way that the rank draws for itself, mostly on another goroutine.
func waitInEveryWay(ctx context.Context, c *ccl.Comm, seed uint64, sums []int32) error {
	const groups, longest = 50, 100_000
	common, own := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, uint64(1+c.Rank())))
	shared, err := ccl.Alloc[int32](c, groups*longest)
	if err != nil {
		return err
	}
	errs := make([]error, groups)
	var waiters sync.WaitGroup
	for i := range errs {
		count, length := []int{0, 1, 100, 3000, longest}[common.IntN(5)], []int{0, 1, 300, 300_000}[common.IntN(4)]
		m := &mixedGroup{
			first: slices.Repeat([]int32{1 << c.Rank()}, count), second: slices.Repeat([]int32{1 << c.Rank()}, count%1000),
			sent: slices.Repeat([]int32{int32(i + 1)}, length), got: make([]int32, length),
			tag: i, source: []int{(c.Rank() + 2) % 3, ccl.AnySource}[own.IntN(2)], hasMessage: common.IntN(2) == 0 && c.Rank() < 3,
		}
		if len(sums) > 1 {
			m.source = (c.Rank() + 2) % 3 // A death would fail a receive from any rank.
		}
		if common.IntN(2) == 0 {
			m.first = append(shared[i*longest:][:0], m.first...)
		}
		record := func(g *ccl.Comm) error { return m.record(ctx, g) }
		way, pause := own.IntN(4), time.Duration(own.IntN(2000))*time.Microsecond
		if way == 0 {
			errs[i] = errors.Join(c.Group(ctx, record), m.check(sums))
			continue
		}
		work := c.Start(ctx, record)
		waiters.Go(func() {
			time.Sleep(pause)
			if way == 1 {
				<-work.Done()
			}
			for way == 2 && !work.Test() {
				time.Sleep(100 * time.Microsecond)
			}
			errs[i] = errors.Join(work.Wait(), m.check(sums))
		})
	}
	waiters.Wait()
	return errors.Join(append(errs, c.Barrier(ctx), ccl.Free(shared))...)
}

func TestManyGoroutinesWaitInEveryWay(t *testing.T) {
	for i, hosts := range [][]string{{"a", "a", "a", "a"}, {"a", "a", "b", "b"}, {"a", "b", "c", "a"}} {
		seed := uint64(i)
		t.Run(fmt.Sprint(hosts), func(t *testing.T) {
			ccltest.Job{Hosts: hosts}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
				return waitInEveryWay(ctx, c, seed, []int32{0b1111})
			})
		})
		t.Run(fmt.Sprint(hosts, " while rank 3 dies"), func(t *testing.T) {
			job := ccltest.Job{Hosts: hosts, Options: []ccl.Option{ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true")}, Faults: []ccltest.Fault{ccltest.Kill(3, 5+10*i)}}
			job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
				return waitInEveryWay(ctx, c, seed, []int32{0b1111, 0b0111})
			})
		})
	}
}
