package collective

import (
	"context"
	"fmt"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// withChannels tests the hierarchy where it has several channels: on 2, 3 and 4 hosts,
// with messages that hold more than channel-bytes, and with ones that hold less.
func withChannels(t *testing.T, setting string, f func(context.Context, *ccl.Comm) error) {
	for _, hosts := range lastIfShort("abcabca", "aaabbbb", "aabbccddd") {
		for _, pool := range []string{smallPool, "GOCCL_BUFFSIZE=64K"} {
			t.Run(hosts+","+pool, func(t *testing.T) { ranks.Job(hosts, "GOCCL_ALGO=Hierarchy", pool, setting).Run(t, f) })
		}
	}
}

func TestChannelsAtTheirBoundaries(t *testing.T) {
	withChannels(t, "GOCCL_COMPRESS_FLOAT32=none", func(ctx context.Context, c *ccl.Comm) error {
		channelBytes := int(tuning.ChannelBytes.Value())
		for _, of := range []dtype.Type{dtype.U8, dtype.F64} {
			// The counts are each multiple of a quarter of a channel, and one element less and more.
			for i := range 3 * 16 {
				count := max(i/3*channelBytes/4/of.Size()+i%3-1, 0)
				call := oracle.Call{Form: oracle.Form{Collective: tuning.AllReduce}, Type: of, Op: ccl.Avg, Count: count, InPlace: i%2 == 0, Seed: i}
				if err := call.Run(ctx, c); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// A compressed call is large, so only its last segment can be short. The sums are integers that bfloat16 holds exactly.
func TestCompressedChannels(t *testing.T) {
	withChannels(t, "GOCCL_COMPRESS_FLOAT32=bfloat16", func(ctx context.Context, c *ccl.Comm) error {
		for step := range 10 {
			count := int(tuning.CompressFrom.Value()+int64(step)*(tuning.ChannelBytes.Value()-500)) / 4
			values, n := make([]float32, count), c.Size()
			for i := range values {
				values[i] = float32(i%23 + c.Rank())
			}
			if err := ccl.AllReduce(ctx, c, values, values, ccl.Sum); err != nil {
				return err
			}
			for i, got := range values {
				if want := float32(i%23*n + n*(n-1)/2); got != want {
					return fmt.Errorf("element %d of %d is %v, want %v", i, count, got, want)
				}
			}
		}
		return nil
	})
}
