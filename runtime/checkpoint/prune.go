package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
)

// Prune removes all but the newest keep steps, and frees the blocks that only
// the others used. A step whose manifest is damaged does not count as kept.
// It is a local call.
//
// keep is at least 1. In a job of several ranks, Prune(1) also keeps the step
// before the newest, since another rank may die before it has saved the newest.
// It keeps only one step if this rank has saved none since the last Rollback.
// The ranks must synchronize between saves, as in an all-reduce, so that none gets more
// than one step ahead.
func (s *Store) Prune(keep int) error {
	return s.do(context.Background(), "prune", func() error {
		if keep < 1 {
			return invalid("keep is %d, not 1 or more", keep)
		}
		files, err := s.dir.list()
		if err != nil {
			return err
		}
		old, used, err := s.dir.planPrune(files, keep)
		if err != nil {
			return err
		}
		if err := s.dir.removeSteps(old); err != nil {
			return err
		}
		// Whole files go first, since on a full disk a hole may itself need space.
		slices.SortStableFunc(files.blocks, func(a, b int) int { return cmp.Compare(len(used[a]), len(used[b])) })
		for _, step := range files.blocks {
			if err := s.dir.freeUnused(step, used[step]); err != nil {
				return err
			}
		}
		return nil
	})
}

// planPrune returns the steps to remove, and the extents that the kept steps use in each step's file of blocks.
func (d *directory) planPrune(files listing, keep int) (old []int, used map[int][]extent, err error) {
	old, used = files.manifests, map[int][]extent{}
	kept := 0
	for kept < keep && len(old) > 0 {
		m, err := d.readManifest(old[len(old)-1])
		old = old[:len(old)-1]
		if isDamage(err) {
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		kept++
		if m.owner.size > 1 && m.history == files.history().history {
			keep = max(keep, 2)
		}
		for _, e := range m.entries {
			for _, b := range e.blocks {
				used[b.step] = append(used[b.step], extent{b.offset, b.offset + int64(b.size)})
			}
		}
	}
	return old, used, nil
}

// Discard removes a step and all later ones, so that their numbers can be saved
// again. Discard(0) empties the store. It is a local call. In a job of several
// ranks, a rank that has discarded steps cannot save until all have called Rollback.
func (s *Store) Discard(from int) error {
	return s.do(context.Background(), fmt.Sprint("discard from step ", from), func() error {
		if from < 0 {
			return invalid("the step is negative")
		}
		files, err := s.dir.list()
		if err != nil {
			return err
		}
		if err := s.dir.discardAfter(from - 1); err != nil {
			return err
		}
		current := files.history()
		if current.owner.size <= 1 || files.newest() < from {
			return nil
		}
		// This comes last, because on a full disk it may need the space of the discarded steps.
		current.stage = stageDiscarded
		return s.dir.setHistory(current)
	})
}

// discardAfter removes all steps after last. It removes the newest first, so that an interruption leaves no gap.
func (d *directory) discardAfter(last int) error {
	files, err := d.list()
	if err != nil {
		return err
	}
	later := slices.DeleteFunc(files.manifests, func(step int) bool { return step <= last })
	slices.Reverse(later)
	if err := d.removeSteps(later); err != nil {
		return err
	}
	return d.removeUnfinished()
}

type extent struct{ start, end int64 }

// holeAlignment is the page size. Aligned holes never rewrite a page that holds data in use.
const holeAlignment = 4096

// freeUnused frees everything in a step's file of blocks except the used extents. It removes the file if none is
// used, and otherwise punches holes.
func (d *directory) freeUnused(step int, used []extent) error {
	if len(used) == 0 {
		return d.remove(blocksFile, step)
	}
	file, err := d.root.OpenFile(blocksFile.name(step), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !canPunchHoles(info) {
		return nil
	}
	size := roundUp(info.Size())
	slices.SortFunc(used, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	var start int64
	for _, next := range append(used, extent{size, size}) {
		if end := min(size, next.start-next.start%holeAlignment); start < end {
			err := punchHole(file, extent{start, end})
			if errors.Is(err, errors.ErrUnsupported) {
				return nil
			}
			if err != nil {
				return &os.PathError{Op: "fallocate", Path: blocksFile.name(step), Err: err}
			}
		}
		start = max(start, roundUp(next.end))
	}
	return nil
}

func roundUp(offset int64) int64 { return (offset + holeAlignment - 1) / holeAlignment * holeAlignment }
