//go:build linux

package conformance

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// A root runs ahead as far as its queues allow, so it must not reuse a multicast chunk that a late peer has yet to read.
// The scatters between put other messages in the same queues. A split takes its buffers on first use.
func TestMulticastOutlastsALatePeer(t *testing.T) {
	for _, hosts := range []string{"aaa", ranks.OneHost, "aaaabbb"} {
		ranks.Job(hosts).Run(t, func(ctx context.Context, world *ccl.Comm) error {
			split, err := world.Split(ctx, 0, 0)
			if err != nil {
				return err
			}
			defer split.Close()
			source := rand.NewChaCha8([32]byte{})
			draw := rand.New(source)
			for call := range 60 {
				c, root := []*ccl.Comm{world, split}[call/30], call/10%3
				want := make([]byte, world.Size()*(40+draw.IntN(1<<(5+call%10))))
				_, _ = source.Read(want)
				if call%10 == 0 && c.Rank() == (root+1)%3 {
					time.Sleep(5 * time.Millisecond)
				}
				got := make([]byte, len(want))
				if call%4 == 3 {
					got = got[:len(want)/c.Size()]
					err = ccl.Scatter(ctx, c, got, want, root)
					want = want[c.Rank()*len(got):][:len(got)]
				} else {
					err = ccl.BroadcastFrom(ctx, c, got, want, root)
				}
				if err != nil || !bytes.Equal(got, want) {
					return fmt.Errorf("on hosts %s, call %d gave wrong data (%w)", hosts, call, err)
				}
			}
			return nil
		})
	}
}
