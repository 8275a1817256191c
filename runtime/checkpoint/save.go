package checkpoint

import (
	"context"
	"crypto/sha256"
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
		m.entries, err = s.writeBlocks(ctx, step, previous, state)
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

// writeBlocks writes the blocks of state that the previous step lacks or has damaged, and returns the new step's
// entries. previous may be nil.
func (s *Store) writeBlocks(ctx context.Context, step int, previous *manifest, state []Slice) (entries []entry, err error) {
	known := map[digest]block{}
	if previous != nil {
		for _, e := range previous.entries {
			for _, b := range e.blocks {
				known[b.digest] = b
			}
		}
	}
	r, w := blockReader{dir: s.dir}, fileWriter{dir: s.dir, name: blocksFile.name(step)}
	defer r.close()
	defer func() { err = w.close(err) }()
	entries = make([]entry, len(state))
	for i, slice := range state {
		entries[i] = entry{name: slice.name, element: slice.element, length: slice.length}
		for data := range slices.Chunk(slice.bytes, s.blockSize) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			sum := sha256.Sum256(data)
			b, ok := known[sum]
			reusable := ok && (b.step == step || r.equals(b, data))
			if !reusable {
				b = block{step, w.size, len(data), sum}
				if err := w.write(data); err != nil {
					return nil, err
				}
				known[sum] = b
			}
			entries[i].blocks = append(entries[i].blocks, b)
		}
	}
	return entries, nil
}
