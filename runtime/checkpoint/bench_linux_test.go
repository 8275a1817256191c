package checkpoint

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// benchSize is the size of the state of all ranks together.
const benchSize = 256 << 20

// BenchmarkCheckpoint times Save and Restore in TMPDIR, in turn with their limits: a plain write with fsync, a plain
// read, and SHA-256 on one core and on all. Each figure is the median rate over the rounds, in bytes of all ranks'
// state, whether written or not. A cold read starts with the files out of the page cache, which tmpfs cannot do.
func BenchmarkCheckpoint(b *testing.B) {
	for _, shape := range []benchShape{
		{name: "large", sliceSize: benchSize, stride: defaultBlockSize},
		{name: "small", sliceSize: 16 << 10, stride: 16 << 10},
		{name: "tenth-changed", sliceSize: benchSize, stride: 10 * defaultBlockSize},
	} {
		for _, ranks := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/ranks=%d", shape.name, ranks), func(b *testing.B) { benchmarkCheckpoint(b, shape, ranks) })
		}
	}
}

type benchShape struct {
	name      string
	sliceSize int
	stride    int // the distance between the bytes that change in each step
}

func benchmarkCheckpoint(b *testing.B, shape benchShape, size int) {
	ranks := make([]*benchRank, size)
	for i := range ranks {
		ranks[i] = newBenchRank(b, shape, noise(i, benchSize/size))
	}
	onAllRanks := func(f func(*benchRank) error) time.Duration {
		start := time.Now()
		var g errgroup.Group
		for _, r := range ranks {
			g.Go(func() error { return f(r) })
		}
		must(b, g.Wait())
		return time.Since(start)
	}
	times := map[string][]time.Duration{}
	measure := func(name string, f func(*benchRank) error) { times[name] = append(times[name], onAllRanks(f)) }
	save := func(r *benchRank) error { return r.store.Save(b.Context(), r.step, r.state...) }
	restore := func(r *benchRank) error { return r.store.Restore(b.Context(), r.step, r.state...) }

	onAllRanks(save)
	for b.Loop() {
		// Each write follows the removal of its own old files, so that both find the disk and the memory in the same state.
		onAllRanks((*benchRank).removePlain)
		measure("write", (*benchRank).write)
		onAllRanks((*benchRank).nextStep)
		measure("save", save)
		measure("read", (*benchRank).read)
		measure("restore", restore)
		onAllRanks((*benchRank).evict)
		measure("cold-read", (*benchRank).read)
		measure("cold-restore", restore)
		for name, cores := range map[string]int{"hash-one": 1, "hash-all": runtime.GOMAXPROCS(0)} {
			times[name] = append(times[name], timeHash(ranks, cores))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, rounds := range times {
		slices.Sort(rounds)
		b.ReportMetric(benchSize/rounds[len(rounds)/2].Seconds()/1e9, name+"-GB/s")
	}
}

// timeHash returns how long that many cores take to hash the state of all ranks.
func timeHash(ranks []*benchRank, cores int) time.Duration {
	start := time.Now()
	var g errgroup.Group
	g.SetLimit(cores)
	for _, r := range ranks {
		for part := range slices.Chunk(r.data, 1<<20) {
			g.Go(func() error {
				sha256.Sum256(part)
				return nil
			})
		}
	}
	_ = g.Wait()
	return time.Since(start)
}

type benchRank struct {
	store  *Store
	plain  string // the file of the plain write and read
	data   []byte
	state  []Slice // data, divided into slices
	stride int
	step   int
}

func newBenchRank(b *testing.B, shape benchShape, data []byte) *benchRank {
	r := &benchRank{store: open(b, b.TempDir()), data: data, stride: shape.stride}
	r.plain = filepath.Join(r.store.path, "plain")
	for part := range slices.Chunk(data, shape.sliceSize) {
		r.state = append(r.state, Named(fmt.Sprint("layer", len(r.state)), part))
	}
	return r
}

// nextStep changes the state, and prunes the steps that the next Save does not need.
func (r *benchRank) nextStep() error {
	r.step++
	for i := 0; i < len(r.data); i += r.stride {
		r.data[i]++
	}
	if err := r.store.Prune(1); err != nil {
		return err
	}
	return r.store.dir.sync()
}

func (r *benchRank) removePlain() error {
	if err := os.RemoveAll(r.plain); err != nil {
		return err
	}
	return r.store.dir.sync()
}

func (r *benchRank) write() error {
	file, err := os.Create(r.plain)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(r.data); err != nil {
		return err
	}
	return file.Sync()
}

func (r *benchRank) read() error {
	file, err := os.Open(r.plain)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.ReadFull(file, r.data)
	return err
}

// evict drops the rank's files from the page cache.
func (r *benchRank) evict() error {
	entries, err := os.ReadDir(r.store.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		file, err := r.store.dir.root.Open(entry.Name())
		if err != nil {
			return err
		}
		err = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
		_ = file.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
