//go:build linux

package process

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

var splitCycles = flag.Int("split-cycles", 1000, "how many communicators TestClosedCommunicatorsLeaveNothing makes and closes")

var lightRoles = map[string]body{
	"unused communicators": measureUnused,
	"split cycles":         splitAndClose,
	"run out":              runOut,
	"send and die":         sendAndDie,
}

// footprint is what a process holds.
type footprint struct {
	// reserved is the size of the shared memory that it has made, and touched its share of the pages in use.
	reserved, touched int
	private           int // the heap and the goroutines' stacks
	descriptors       int
}

// descriptorBytes is more than the kernel keeps for a socket without data.
const descriptorBytes = 8 << 10

// bytesSince returns how much has been added. Shared memory may have been reserved earlier, and then counts as it is touched.
func (f footprint) bytesSince(before footprint) int {
	shared := max(f.reserved-before.reserved, f.touched-before.touched)
	return shared + f.private - before.private + descriptorBytes*(f.descriptors-before.descriptors)
}

func measureFootprint() (f footprint, err error) {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return f, err
	}
	f.descriptors = len(open)
	for _, fd := range open {
		path := "/proc/self/fd/" + fd.Name()
		target, _ := os.Readlink(path)
		if info, err := os.Stat(path); err == nil && strings.HasPrefix(target, "/memfd:goccl") {
			f.reserved += int(info.Size())
		}
	}
	rollup, err := os.ReadFile("/proc/self/smaps_rollup")
	if err != nil {
		return f, err
	}
	_, rest, _ := strings.Cut(string(rollup), "Pss_Shmem:")
	_, err = fmt.Sscan(rest, &f.touched)
	f.touched <<= 10
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	f.private = int(stats.HeapAlloc + stats.StackInuse)
	return f, err
}

// useOnce splits, makes one call and closes.
func useOnce(ctx context.Context, c *ccl.Comm, call, count int) error {
	child, err := c.Split(ctx, 0, 0)
	if err != nil {
		return err
	}
	return errors.Join(sum(ctx, child, make([]float32, count), call), child.Close())
}

// measureUnused prints the bytes that each of 100 unused communicators takes. Their ranks come in many orders.
func measureUnused(ctx context.Context, c *ccl.Comm) error {
	// This makes the parent's own connections and programs.
	if _, err := c.Split(ctx, ccl.NoColor, 0); err != nil {
		return err
	}
	before, err := measureFootprint()
	children := make([]*ccl.Comm, 100)
	for i := 0; i < len(children) && err == nil; i++ {
		children[i], err = c.Split(ctx, 0, (c.Rank()+1)*(i+1)%101)
	}
	if err != nil {
		return err
	}
	after, err := measureFootprint()
	fmt.Println(after.bytesSince(before) / len(children))
	return errors.Join(err, c.Barrier(ctx), sum(ctx, children[len(children)/2], make([]float32, 10), 0))
}

// eachSetup runs f on shared memory and TCP, with recovery off and on. It passes a letter for the host of each of 8 ranks.
func eachSetup[T interface{ Run(string, func(T)) bool }](t T, f func(t T, on, recovery string)) {
	for _, on := range []string{"aaaaaaaa", "abcdefgh"} {
		for _, recovery := range []string{"GOCCL_RECOVERY_ENABLE=false", "GOCCL_RECOVERY_ENABLE=true"} {
			t.Run(on+"/"+recovery, func(t T) { f(t, on, recovery) })
		}
	}
}

// unusedBytes returns what an unused communicator takes on the rank where that is most.
func unusedBytes(t testing.TB, on, recovery string) (most int) {
	all := procs.Pretending(t, on, recovery).StartAll("unused communicators")
	for _, r := range all {
		bytes, err := strconv.Atoi(r.Line())
		if err != nil {
			t.Fatal(err)
		}
		most = max(most, bytes)
	}
	procs.Succeed(all...)
	return most
}

func TestUnusedCommunicatorIsSmall(t *testing.T) {
	procs.SkipIfEmulated(t, "a rank's memory includes the emulator's")
	skipUnderRaceDetector(t)
	eachSetup(t, func(t *testing.T, on, recovery string) {
		if bytes := unusedBytes(t, on, recovery); bytes <= 0 || bytes >= 64<<10 {
			t.Errorf("it takes %d bytes on a rank, want under 64 KiB", bytes)
		}
	})
}

func BenchmarkUnusedCommunicator(b *testing.B) {
	eachSetup(b, func(b *testing.B, on, recovery string) {
		for b.Loop() {
			b.ReportMetric(float64(unusedBytes(b, on, recovery))/1024, "KiB/rank")
		}
	})
}

// splitAndClose checks that a process holds no more after many communicators than after the first few. Some make a large call.
func splitAndClose(ctx context.Context, c *ccl.Comm) error {
	var cycles int
	if _, err := fmt.Scan(&cycles); err != nil {
		return err
	}
	run := func(cycles int) (err error) {
		for i := 0; i < cycles && err == nil; i++ {
			count := 2
			if i%500 == 0 {
				count = 1 << 18
			}
			err = useOnce(ctx, c, i, count)
		}
		return errors.Join(err, c.Barrier(ctx))
	}
	fresh, err := measureFootprint()
	if err := errors.Join(err, run(100)); err != nil {
		return err
	}
	warm, err := measureFootprint()
	if err := errors.Join(err, run(cycles)); err != nil {
		return err
	}
	// Empty blocks of the pool and unclaimed sockets go after a moment.
	const slack = 128 << 10
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		now, err := measureFootprint()
		if err != nil || now.reserved == fresh.reserved && now.descriptors <= warm.descriptors && now.private <= warm.private+slack {
			return errors.Join(err, c.Barrier(ctx))
		}
		if time.Since(start) > 10*time.Second {
			return fmt.Errorf("the process held %+v at first, %+v when warm, and holds %+v now", fresh, warm, now)
		}
	}
}

func TestClosedCommunicatorsLeaveNothing(t *testing.T) {
	procs.SkipIfEmulated(t, "a rank's memory includes the emulator's")
	skipUnderRaceDetector(t)
	eachSetup(t, func(t *testing.T, on, recovery string) {
		// The first communicator leaves no room in this pool for a large call.
		all := procs.Pretending(t, on[:2], recovery, "GOCCL_BUFFSIZE=1M").StartAll("split cycles")
		for _, r := range all {
			r.Tell(*splitCycles)
		}
		procs.Succeed(all...)
	})
}

// runOut reads what rank 1 is to lack, and the first call of some new communicators. It makes that call on each until
// one fails, and returns that error once it has seen that the parent still works. If the lack has ended, so must the unused ones.
func runOut(ctx context.Context, c *ccl.Comm) error {
	var lack, first string
	_, err := fmt.Scan(&lack, &first)
	children := make([]*ccl.Comm, 40)
	for i := 0; i < len(children) && err == nil; i++ {
		children[i], err = c.Split(ctx, 0, 0)
		if err == nil && first != "all-reduce" {
			err = children[i].Barrier(ctx)
		}
	}
	if err != nil {
		return err
	}
	restore := func() error { return nil }
	if resource, ok := map[string]int{"descriptors": unix.RLIMIT_NOFILE, "file-size": unix.RLIMIT_FSIZE}[lack]; ok && c.Rank() == 1 {
		var old unix.Rlimit
		err = errors.Join(unix.Getrlimit(resource, &old), unix.Setrlimit(resource, &unix.Rlimit{Max: old.Max}))
		restore = func() error { return unix.Setrlimit(resource, &old) }
	}
	fmt.Println("running")
	procs.Hold()
	buf := make([]float32, 1<<16)
	for err == nil && len(children) > 0 {
		child := children[0]
		children = children[1:]
		switch {
		case first == "all-reduce":
			err = sum(ctx, child, buf, 0)
		case first == fmt.Sprint("send-from-", c.Rank()):
			err = ccl.Send(ctx, child, buf, 1-c.Rank())
		case c.Rank() < 2:
			err = ccl.Recv(ctx, child, buf, 1-c.Rank())
		}
		if err == nil && first != "all-reduce" {
			err = child.Barrier(ctx) // This keeps the other ranks in the communicator that fails.
		}
	}
	if parentErr := errors.Join(restore(), sum(ctx, c, buf[:10], 0)); parentErr != nil {
		return fmt.Errorf("the parent: %s", parentErr.Error())
	}
	for i := 0; lack != "pool" && i < min(len(children), 4); i++ {
		if laterErr := sum(ctx, children[i], buf, i); laterErr != nil {
			return fmt.Errorf("a later communicator: %s", laterErr.Error())
		}
	}
	return err
}

func TestRunningOutAtFirstUseFailsEveryRank(t *testing.T) {
	for _, c := range []struct {
		on, lack, first string
		code            errcode.Code
		phrase          string
	}{
		{"aaa", "pool", "all-reduce", errcode.OutOfMemory, "GOCCL_BUFFSIZE_MAX"},
		{"aaa", "pool", "send-from-1", errcode.OutOfMemory, "GOCCL_BUFFSIZE_MAX"},
		{"aaa", "file-size", "all-reduce", errcode.System, "ulimit -f"},
		{"aaa", "file-size", "send-from-1", errcode.System, "ulimit -f"},
		{"aaa", "descriptors", "all-reduce", errcode.System, "too many open files"},
		{"aaa", "descriptors", "send-from-1", errcode.System, "too many open files"},
		{"aaa", "descriptors", "send-from-0", errcode.System, "too many open files"},
		{"ab", "descriptors", "all-reduce", errcode.System, "too many open files"},
		{"ab", "descriptors", "send-from-1", errcode.System, "too many open files"},
	} {
		for _, recovery := range []bool{false, true} {
			t.Run(fmt.Sprint(c.on, "/", c.lack, "/", c.first, "/", recovery), func(t *testing.T) {
				j := procs.Pretending(t, c.on, "GOCCL_BUFFSIZE=1M", "GOCCL_TIMEOUT=job=10s", fmt.Sprint("GOCCL_RECOVERY_ENABLE=", recovery))
				var all []*procs.Rank
				for number := range c.on {
					limit := "GOCCL_BUFFSIZE_MAX=1G"
					if number == 1 && c.lack == "pool" {
						limit = "GOCCL_BUFFSIZE_MAX=4M"
					}
					all = append(all, j.Start(number, "run out", limit))
					all[number].Tell(c.lack, c.first)
				}
				for _, r := range all {
					r.Await("running")
				}
				release(all...)
				procs.Fail(c.code, []int{1}, c.phrase, all...)
			})
		}
	}
}

// sendAndDie has rank 0 make the first send of a new communicator, for which its pool must grow, while rank 1 is in no call.
func sendAndDie(ctx context.Context, c *ccl.Comm) error {
	var child *ccl.Comm
	var err error
	sent := make([]float32, 10_000)
	// The earlier communicators fill the first block of the pool.
	for i := 0; i < 8 && err == nil; i++ {
		if child, err = c.Split(ctx, 0, 0); err == nil && i < 7 {
			err = sum(ctx, child, sent, i)
		}
	}
	for i := range sent {
		sent[i] = float32(i)
	}
	if err == nil && c.Rank() == 0 {
		err = ccl.Send(ctx, child, sent, 1)
	}
	fmt.Println("running")
	procs.Hold()
	got := make([]float32, len(sent))
	if err := errors.Join(err, ccl.Recv(ctx, child, got, 0)); err != nil {
		return err
	}
	if !slices.Equal(got, sent) {
		return errors.New("the message is damaged")
	}
	return nil
}

func TestFirstSendOutlivesItsSender(t *testing.T) {
	all := procs.NewJob(t, 2, "GOCCL_BUFFSIZE=1M").Running("send and die")
	all[0].Signal(syscall.SIGKILL)
	_ = all[0].Cmd.Wait()
	procs.Succeed(all[1])
}
