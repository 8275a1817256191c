package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

const (
	seedVariable = "CHAOS_SEED"
	// logVariable names the file that the rank appends its records to.
	logVariable = "CHAOS_LOG"
)

// chaos makes mixed calls and checks each result. When it reads a number, it makes the job
// grow back once only that many ranks are left. When it is released, it ends the job and checks for leaks.
func chaos(ctx context.Context) error {
	var command atomic.Int64
	done := make(chan struct{})
	go func() {
		for n := int64(0); command.Load() != end; command.Store(n) {
			if _, err := fmt.Scan(&n); err != nil {
				n = end
			}
		}
		<-done
	}()
	defer close(done)
	if r, w, err := os.Pipe(); err == nil { // the runtime keeps its poller's files
		_ = errors.Join(r.Close(), w.Close())
	}
	log, err := os.OpenFile(os.Getenv(logVariable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	before := resourceCounts()
	seed, _ := strconv.ParseUint(os.Getenv(seedVariable), 10, 64)
	random := rand.New(rand.NewPCG(seed, 0))
	c, err := ccl.Init(ctx)
	for err == nil {
		fmt.Println("running")
		m := mixer{c: c, journal: journal{log: json.NewEncoder(log)}}
		if err = m.run(ctx, &command, random); err != nil {
			return err
		}
		if m.ends {
			return errors.Join(m.c.Close(), awaitResourceCounts(before))
		}
		command.Store(0)
		c, err = m.c.Grow(ctx)
		err = errors.Join(err, m.c.Close())
	}
	return err
}

const end = math.MaxInt64

// resourceCounts counts what a process may leak.
func resourceCounts() string {
	files, _ := os.ReadDir("/proc/self/fd")
	maps, _ := os.ReadFile("/proc/self/maps")
	return fmt.Sprintf("%d files, %d shared mappings and %d goroutines", len(files), strings.Count(string(maps), " rw-s "), runtime.NumGoroutine())
}

func openFiles() (targets []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		target, _ := os.Readlink(link)
		targets = append(targets, target)
	}
	return targets
}

func awaitResourceCounts(want string) error {
	for began := time.Now(); resourceCounts() != want; time.Sleep(time.Millisecond) {
		if time.Since(began) > 10*time.Second {
			return fmt.Errorf("the rank has %s, and began with %s; its files are %q", resourceCounts(), want, openFiles())
		}
	}
	return nil
}

// A mixer's state is the same on all live ranks.
type mixer struct {
	c    *ccl.Comm
	seed uint64
	step int
	// outcomes is a digest of who took part in each call.
	outcomes int64
	ends     bool
	journal  journal
}

func (m *mixer) run(ctx context.Context, command *atomic.Int64, random *rand.Rand) error {
	defer m.journal.endRun()
	for ; ; m.step++ {
		var err error
		if m.step%4 > 0 {
			err = m.call(ctx)
		} else {
			state := []int64{command.Load(), m.outcomes, -m.outcomes, random.Int64(), rand.Int64()}
			if err = ccl.AllReduce(ctx, m.c, state, state, ccl.Max); err == nil && state[1] != -state[2] {
				return fmt.Errorf("before step %d, a call had different outcomes", m.step)
			}
			m.seed = uint64(state[3])
			if m.step == 0 && err == nil {
				m.journal.begin(state[4])
			}
			m.ends = state[0] == end
			if err == nil && (m.ends || state[0] == int64(len(m.c.Live()))) {
				return nil
			}
		}
		for _, rank := range m.c.Live() {
			m.outcomes = (31*m.outcomes + int64(rank) + 1) % math.MaxInt32
		}
		m.journal.note(m.c, m.step, err)
		if isLoss(err) {
			old := m.c
			m.c, err = old.Shrink(ctx)
			m.journal.blame(old, err)
			err = errors.Join(err, old.Close())
			m.step, m.outcomes = -1, 0
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", m.step, err)
		}
	}
}

// isLoss reports whether err is the loss of a rank or of a connection, which the job outlives.
func isLoss(err error) bool {
	return errors.Is(err, errcode.RankFailed) || errors.Is(err, errcode.Remote)
}

// value is element i of a rank's input. Sums and means of them are exact.
func (m *mixer) value(rank, i int) float64 {
	return float64(60 * (rank*rank + 1) * (1 + (i+m.step)%1009))
}

func (m *mixer) sum(ranks []int, i int) (sum float64) {
	for _, rank := range ranks {
		sum += m.value(rank, i)
	}
	return sum
}

func check(name string, got []float64, want func(i int) float64) error {
	for i := range got {
		if math.Abs(got[i]-want(i)) > 1e-6 {
			return fmt.Errorf("%s: element %d of %d is %v, not %v", name, i, len(got), got[i], want(i))
		}
	}
	return nil
}

func (m *mixer) call(ctx context.Context) error {
	c, random := m.c, rand.New(rand.NewPCG(m.seed, uint64(m.step)))
	self, size := c.Rank(), c.Size()
	n, root := random.IntN(1<<random.IntN(16)), random.IntN(size)
	src, dst := make([]float64, n*size), make([]float64, n*size)
	if random.IntN(2) == 0 && n > 0 {
		shared, err := ccl.Alloc[float64](c, 2*n*size)
		if err != nil {
			return err
		}
		defer ccl.Free(shared) //nolint:errcheck // a leak would show
		src, dst = shared[:n*size], shared[n*size:]
	}
	for i := range src {
		src[i] = m.value(self, i)
	}
	if random.IntN(2) == 0 {
		dst = src
	}
	var name string
	var err error
	var live []int
	want := func(i int) float64 { return m.sum(live, i) }
	// Calls that can continue without the lost ranks come most often, or every recovery would end in Shrink at once.
	switch random.IntN(24) {
	default:
		name, err = "sum", ccl.AllReduce(ctx, c, dst, src, ccl.Sum)
	case 0, 1, 2:
		name, err = "mean", ccl.AllReduce(ctx, c, dst, src, ccl.Avg)
		want = func(i int) float64 { return m.sum(live, i) / float64(len(live)) }
	case 3, 4, 5:
		name, dst, err = "broadcast", src, ccl.Broadcast(ctx, c, src, root)
		want = func(i int) float64 { return m.value(root, i) }
	case 6, 7, 8:
		if name, err = "reduce", ccl.Reduce(ctx, c, dst, src, ccl.Sum, root); self != root {
			dst = nil
		}
	case 9, 10:
		name, dst, err = "barrier", nil, c.Barrier(ctx)
	case 11, 12, 13:
		work := c.Start(ctx, func(g *ccl.Comm) error {
			return errors.Join(ccl.AllReduce(ctx, g, dst[:n/2], src[:n/2], ccl.Sum), ccl.AllReduce(ctx, g, dst[n/2:n], src[n/2:n], ccl.Sum))
		})
		if name, err = "started", work.Wait(); err == nil && !slices.Equal(work.Live(), c.Live()) {
			return fmt.Errorf("the work had %v, and its last call %v", work.Live(), c.Live())
		}
		dst, want = dst[n/2:n], func(i int) float64 { return m.sum(live, n/2+i) }
	case 14:
		name, err = "all-gather", ccl.AllGather(ctx, c, dst, src[self*n:][:n])
		want = func(i int) float64 { return m.value(i/n, i) }
	case 15:
		dst = dst[self*n:][:n]
		name, err = "reduce-scatter", ccl.ReduceScatter(ctx, c, dst, src, ccl.Sum)
		want = func(i int) float64 { return m.sum(live, self*n+i) }
	case 16:
		name, err = "all-to-all", ccl.AllToAll(ctx, c, dst, src)
		want = func(i int) float64 { return m.value(i/n, self*n+i%n) }
	case 17:
		return m.split(ctx)
	}
	if err != nil {
		return err
	}
	live = c.Live()
	return check(name, dst, want)
}

// split counts the ranks of a new communicator, which a kill may fail by itself.
func (m *mixer) split(ctx context.Context) error {
	child, err := m.c.Split(ctx, m.c.Rank()%2, 0)
	if err != nil {
		return err
	}
	count := []float64{1}
	if err = ccl.AllReduce(ctx, child, count, count, ccl.Sum); err == nil {
		err = check("split", count, func(int) float64 { return float64(len(child.Live())) })
	}
	m.journal.blame(child, err)
	if isLoss(err) {
		err = nil
	}
	return errors.Join(err, child.Close())
}
