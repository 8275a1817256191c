package checkpoint

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A disk holds the directories of one job, over all its restarts.
type disk struct {
	t    *testing.T
	path string
}

func newDisk(t *testing.T) disk { return disk{t, t.TempDir()} }

func (d disk) of(rank int) string { return filepath.Join(d.path, fmt.Sprint("rank", rank)) }

func (d disk) job(size, last int, env ...string) *procs.Job {
	return procs.NewJob(d.t, size, append(env, "DIR="+d.path, fmt.Sprint("LAST=", last), "GOCCL_BUFFSIZE=1M")...)
}

// resumed checks that the ranks go on from a step, each with the shard that owners gives it.
func resumed(ranks []*procs.Rank, step int, owners ...int) {
	for i, rank := range ranks {
		rank.Await(fmt.Sprint("step ", step, " shard ", 100*owners[i]+step))
	}
}

func upTo(size int) (ranks []int) {
	for rank := range size {
		ranks = append(ranks, rank)
	}
	return ranks
}

// train runs a job, which must go on from one step and reach another.
func (d disk) train(size, from, last int, env ...string) {
	d.t.Helper()
	ranks := d.job(size, last, env...).StartAll("train")
	resumed(ranks, from, upTo(size)...)
	procs.Succeed(ranks...)
}

// startStalling starts a job whose victims stall in the Save of a step. Once the other
// ranks have saved that step, it returns them and a function that kills the victims.
func startStalling(job *procs.Job, role string, from, step int, victims ...int) (others []*procs.Rank, kill func()) {
	var all, stalled []*procs.Rank
	for rank := range job.Size {
		if slices.Contains(victims, rank) {
			all = append(all, job.Start(rank, role, fmt.Sprint("STALL=", step)))
			stalled = append(stalled, all[rank])
		} else {
			all = append(all, job.Start(rank, role, fmt.Sprint("TELL=", step)))
			others = append(others, all[rank])
		}
	}
	resumed(all, from, upTo(job.Size)...)
	for _, rank := range stalled {
		rank.Await("stalled")
	}
	for _, rank := range others {
		rank.Await("saved")
	}
	return others, func() {
		for _, rank := range stalled {
			rank.Signal(syscall.SIGKILL)
			_ = rank.Cmd.Wait()
		}
	}
}

// killInSave runs a job whose victims are killed in the Save of a step that the other ranks complete.
func (d disk) killInSave(size, from, step int, victims []int, env ...string) {
	d.t.Helper()
	others, kill := startStalling(d.job(size, step, env...), "train", from, step, victims...)
	procs.Succeed(others...)
	kill()
}

// files returns the contents of the ranks' files whose names match a pattern.
func (d disk) files(pattern string) map[string]string {
	d.t.Helper()
	root := os.DirFS(d.path)
	names, err := fs.Glob(root, "rank*/"+pattern)
	must(d.t, err)
	files := map[string]string{}
	for _, name := range names {
		data, err := fs.ReadFile(root, name)
		must(d.t, err)
		files[name] = string(data)
	}
	return files
}

// refused checks that a job fails on all ranks, and changes no file whose name matches a pattern.
func (d disk) refused(size int, pattern string, code errcode.Code, blamed []int, phrase string) {
	d.t.Helper()
	before := d.files(pattern)
	procs.Fail(code, blamed, phrase, d.job(size, 9).StartAll("train")...)
	after := d.files(pattern)
	if !maps.Equal(before, after) {
		d.t.Errorf("the files changed from %v to %v", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
}

func (d disk) swap(a, b int) {
	d.t.Helper()
	aside := filepath.Join(d.path, "aside")
	must(d.t, os.Rename(d.of(a), aside))
	must(d.t, os.Rename(d.of(b), d.of(a)))
	must(d.t, os.Rename(aside, d.of(b)))
}
