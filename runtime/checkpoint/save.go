package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Save writes state as a step, which must be 0 or more and above all saved steps.
// It is a local call. Nobody may change the slices until it returns.
//
// Blocks that the previous step has are not written again, unless they have been
// damaged. After success the step is on the disk. After an error, the end of ctx
// included, the store is as it was.
func (s *Store) Save(ctx context.Context, step int, state ...Slice) error {
	return s.do(ctx, fmt.Sprint("save step ", step), func() error {
		if step < 0 {
			return invalid("the step is negative")
		}
		if err := checkNames(state); err != nil {
			return err
		}
		files, err := s.dir.list()
		if err != nil {
			return err
		}
		if step <= files.newest() {
			return invalid("step %d is already saved; save a later one, or first call Rollback or Discard", files.newest())
		}
		current := files.history()
		if current.stage == stageDiscarded {
			return errDiscarded
		}
		previous, err := s.dir.newestManifest(files, step)
		if err != nil {
			return err
		}
		m := &manifest{step: step, history: current.history, owner: current.owner}
		allLive := s.live == nil || len(s.live()) == current.owner.size
		m.first = current.stage == stageNew && len(files.manifests) == 0 && allLive
		m.entries = newEntries(state, s.blockSize)
		c := cmp.Or(s.concurrency, writeConcurrency())
		err = newBlockWriter(s.dir, step, previous).write(ctx, c, transfersOf(m.entries, state))
		if err == nil {
			err = s.dir.commit(m)
		}
		if err == nil && current.stage == stageNew {
			current.stage = stageRunning
			err = s.dir.setHistory(current)
		}
		if err != nil {
			_ = s.dir.discardAfter(step - 1) // the next Open tries again
		}
		return err
	})
}

// newEntries returns the entries of state. Their blocks have only their sizes.
func newEntries(state []Slice, blockSize int) []entry {
	entries := make([]entry, len(state))
	for i, slice := range state {
		entries[i] = entry{name: slice.name, element: slice.element, length: slice.length}
		for data := range slices.Chunk(slice.bytes, blockSize) {
			entries[i].blocks = append(entries[i].blocks, block{size: len(data)})
		}
	}
	return entries
}
