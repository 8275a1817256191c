package tcp

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Each round leaves a message that is partly in the backlog, and that nobody takes.
func TestSpareCarriesOnlyWhatFollowsTheFence(t *testing.T) {
	for _, tls := range []bool{false, true} {
		ends := pair(t, 1, tls)
		for round := range uint64(4) {
			sig := &plan.Signature{Call: round}
			both(t, ends, func(e *end) error {
				message := bytes.Repeat([]byte{byte(round)}, 1000)
				if err := e.blocking().Send(sig, transport.Mode{}, message); err != nil {
					return err
				}
				got, err := receiveBy(round%2 == 0, e.blocking(), sig, len(message))
				if err == nil && !bytes.Equal(got, message) {
					err = fmt.Errorf("round %d brought %v", round, got[:8])
				}
				return errors.Join(err, e.blocking().Flush())
			})
			for _, e := range ends {
				if err := e.blocking().Send(sig, transport.Mode{}, make([]byte, maxData)); err != nil {
					t.Fatal(err)
				}
			}
			for _, e := range ends {
				spares, counts := e.Bequeath(round+1), []int{1, 1}
				if e.Close(); len(spares) != 1 || spares[0].Origin() != 1 {
					t.Fatalf("round %d left %+v, want the first socket", round, spares)
				}
				counts[e.rank] = 0
				e.Links = NewLinks(transport.Collectives, e.rank, counts, e)
				e.Adopt(spares[0], round+2)
			}
		}
	}
}
