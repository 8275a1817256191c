//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

var unreadRoles = map[string]body{"send with a message unread": sendWithAMessageUnread}

// sendWithAMessageUnread has rank 0 send so many messages of so many bytes, and end, with
// or without Close. It never receives rank 1's message. Rank 1 receives only once it is released.
func sendWithAMessageUnread(ctx context.Context, c *ccl.Comm) error {
	var messages, bytes int
	var closes bool
	if _, err := fmt.Scan(&messages, &bytes, &closes); err != nil {
		return err
	}
	if c.Rank() == 1 {
		if err := ccl.Send(ctx, c, []byte("nobody reads this"), 0); err != nil {
			return err
		}
	}
	if err := c.Barrier(ctx); err != nil {
		return err
	}
	if c.Rank() == 1 {
		procs.Hold()
	}
	for i := range messages {
		var err error
		want, got := slices.Repeat([]byte{byte(i + 1)}, bytes), make([]byte, bytes)
		if c.Rank() == 0 {
			err = ccl.Send(ctx, c, want, 1)
		} else {
			err = errors.Join(ccl.Recv(ctx, c, got, 0), oracle.Same("the message", got, want))
		}
		if err != nil {
			return err
		}
	}
	if closes {
		return c.Close()
	}
	return nil
}

func TestSentMessageOutlivesItsSender(t *testing.T) {
	for _, c := range []struct{ messages, bytes int }{{1, 200 << 10}, {100, 2000}, {10, 24 << 10}, {8000, 0}} {
		for _, closes := range []bool{true, false} {
			for _, tls := range []bool{false, true} {
				t.Run(fmt.Sprint(c, closes, tls), func(t *testing.T) {
					all := procs.Pretending(t, "ab", fmt.Sprint("GOCCL_TLS=", tls)).StartAll("send with a message unread")
					for _, r := range all {
						r.Tell(c.messages, c.bytes, closes)
					}
					procs.Succeed(all[0])
					_ = all[0].Cmd.Wait()
					procs.Succeed(all[1])
				})
			}
		}
	}
}
