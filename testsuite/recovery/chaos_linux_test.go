package recovery

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/goccl/goccl/testsuite/internal/procs"
)

var (
	kills = flag.Int("kills", 48, "how many ranks TestChaos kills")
	seed  = flag.Uint64("seed", 1, "of the victims, moments and calls of TestChaos; 0 draws one")
)

// killsPerJob keeps each job well within the life of a test's process.
const killsPerJob = 12

// One rank of each job is spared, so that a leak would add up in it.
func TestChaos(t *testing.T) {
	long(t)
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Log("seed", *seed)
	killed := 0
	for n := uint64(0); killed < *kills && !t.Failed(); n++ {
		on, recovers := []string{"aaaaaa", "aaabbb", "aaaaaa", "abcdef"}[n%4], (n+n/4)%3 != 2
		t.Run(fmt.Sprintf("%d/%s/recovery=%v", n, on, recovers), func(t *testing.T) {
			dice := rand.New(rand.NewPCG(*seed, n))
			j := procs.Pretending(t, on, fmt.Sprint("GOCCL_RECOVERY_ENABLE=", recovers), fmt.Sprintf("%s=%d", seedVariable, dice.Uint32()))
			all, spared := j.Running("chaos"), dice.IntN(len(on))
			for goal := min(killed+killsPerJob, *kills); killed < goal; {
				// A second victim falls at once, or during the recovery from the first.
				victims := slices.DeleteFunc(dice.Perm(len(on)), func(rank int) bool { return rank == spared })[:min(1+dice.IntN(2), goal-killed)]
				window := 30 * time.Millisecond
				for _, rank := range victims {
					time.Sleep(time.Duration(dice.Int64N(int64(window))))
					all[rank].Signal(syscall.SIGKILL)
					window, killed = time.Millisecond<<dice.IntN(5), killed+1
				}
				for _, rank := range victims {
					_ = all[rank].Cmd.Wait()
					all[rank] = j.Start(rank, "chaos")
				}
				all[spared].Tell(len(on) - len(victims))
				for _, r := range append([]*procs.Rank{all[spared]}, slices.Delete(slices.Clone(all), spared, spared+1)...) {
					r.Await("running")
				}
			}
			all[spared].Release()
			procs.Succeed(all...)
		})
	}
	t.Log(killed, "kills")
}
