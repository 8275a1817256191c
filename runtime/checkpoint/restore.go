package checkpoint

import (
	"context"
	"fmt"
	"slices"
)

// Restore fills state from a step, which may also hold other names. Each slice
// must have the type and length that were saved. It is a local call, and changes
// nothing on the disk.
//
// It checks all blocks before it writes to any slice. So an error leaves the slices as
// they were, unless ctx ends or the disk fails after that check.
func (s *Store) Restore(ctx context.Context, step int, state ...Slice) error {
	return s.do(ctx, fmt.Sprint("restore step ", step), func() error {
		m, err := s.dir.findManifest(step)
		if err != nil {
			return err
		}
		entries, err := m.match(state)
		if err != nil {
			return err
		}
		r := s.newRestorer(entries, state)
		if err := r.verify(ctx); err != nil {
			return err
		}
		return r.fill(ctx)
	})
}

// Len returns the number of elements that a step holds under a name, for a
// slice whose length the caller does not know before it restores it.
func (s *Store) Len(step int, name string) (length int, err error) {
	err = s.do(context.Background(), fmt.Sprint("read step ", step), func() error {
		m, err := s.dir.findManifest(step)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(m.entries, func(e entry) bool { return e.name == name })
		if i < 0 {
			return m.missingSliceError(name)
		}
		length = m.entries[i].length
		return nil
	})
	return length, err
}

// match returns the manifest's entry for each slice. It fails if a slice is missing, or has another type or
// length.
func (m *manifest) match(state []Slice) ([]entry, error) {
	if err := checkNames(state); err != nil {
		return nil, err
	}
	byName := make(map[string]*entry, len(m.entries))
	for i, e := range m.entries {
		byName[e.name] = &m.entries[i]
	}
	entries := make([]entry, len(state))
	for i, slice := range state {
		e, ok := byName[slice.name]
		switch {
		case !ok:
			return nil, m.missingSliceError(slice.name)
		case e.element != slice.element || e.length != slice.length:
			return nil, invalid("step %d holds %q as %d of %s, but the slice is %d of %s", m.step, e.name, e.length, e.element, slice.length, slice.element)
		case e.size() != len(slice.bytes):
			return nil, damaged(manifestFile.name(m.step), "the blocks of %q do not add up to its length", e.name)
		}
		entries[i] = *e
	}
	return entries, nil
}

// unmatched returns the manifest's entries that state has no slice for.
func (m *manifest) unmatched(state []Slice) []entry {
	named := make(map[string]bool, len(state))
	for _, slice := range state {
		named[slice.name] = true
	}
	return slices.DeleteFunc(slices.Clone(m.entries), func(e entry) bool { return named[e.name] })
}

func (m *manifest) missingSliceError(name string) error {
	const maxShown = 8
	var names []string
	for _, e := range m.entries[:min(maxShown, len(m.entries))] {
		names = append(names, e.name)
	}
	more := ""
	if len(m.entries) > maxShown {
		more = fmt.Sprintf(" and %d more", len(m.entries)-maxShown)
	}
	return invalid("step %d has no slice named %q; it has %q%s", m.step, name, names, more)
}
