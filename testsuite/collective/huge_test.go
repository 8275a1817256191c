package collective

import (
	"bytes"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func TestMoreThanTwoToThe31Elements(t *testing.T) {
	const n, count = 2, 1<<31 + 1021
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); testing.Short() || err != nil || machine.Totalram*uint64(machine.Unit) < 3*n*count {
		t.Skip("needs 4 GiB to spare")
	}
	// The period is prime, so an offset that wraps at 2^31 would show.
	const period = 65521
	pattern := func(factor int) []byte {
		p := make([]byte, period)
		for i := range p {
			p[i] = byte((i + i>>8) * factor)
		}
		return p
	}
	buffers := make([][]byte, n)
	for rank := range buffers {
		buffers[rank] = make([]byte, count)
	}
	var settings [][]string
	for _, p := range protocols() {
		settings = append(settings, []string{"GOCCL_PROTO=" + p.String()})
	}
	for _, s := range append(settings, []string{"GOCCL_ALGO=Ring"}, []string{"GOCCL_ALGO=OneShot"}) {
		ranks.Must(t, ranks.New(t, n, s...), func(c *ccl.Comm) error {
			buf, input, want := buffers[c.Rank()], pattern(c.Rank()+1), pattern(1+2)
			for at := 0; at < count; at += period {
				copy(buf[at:], input)
			}
			if err := ccl.AllReduce(t.Context(), c, buf, buf, ccl.Sum); err != nil {
				return err
			}
			for at := 0; at < count; at += period {
				if got := buf[at:min(at+period, count)]; !bytes.Equal(got, want[:len(got)]) {
					return fmt.Errorf("%v: rank %d is wrong near element %d", s, c.Rank(), at)
				}
			}
			return nil
		})
	}
}
