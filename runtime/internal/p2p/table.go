package p2p

import "github.com/goccl/goccl/runtime/internal/call"

// key is a message's source and tag, or those of a receive, which may be wildcards.
type key struct{ source, tag int32 }

// keyForms is the number of keys that match a message: its own, and three with wildcards.
const keyForms = 4

// widen returns one of the forms of a message's key. Form 0 is the key itself, and the last form has both wildcards.
func (k key) widen(form int) key {
	if form&1 != 0 {
		k.tag = call.AnyTag
	}
	if form&2 != 0 {
		k.source = call.AnySource
	}
	return k
}

func (k key) matches(other key) bool {
	return (k.source == other.source || k.source == call.AnySource || other.source == call.AnySource) &&
		(k.tag == other.tag || k.tag == call.AnyTag || other.tag == call.AnyTag)
}

// entry is a value's place in a table.
type entry[T any] struct {
	value *T
	key   key
	// order is the entry's number among those that have been indexed, or 0 until it has been.
	order uint64
	// links has the entry's neighbours in circular lists: that of each of its forms, and last that of the whole table.
	links [keyForms]struct{ previous, next *entry[T] }
}

const wholeTable = keyForms - 1

// table holds either receives or messages, and finds the oldest that matches a key of the other kind in constant time.
//
// Usually that is one of the first few, so a table fills its hash index only when a search gets past those.
type table[T any] struct {
	// An entry is indexed under the first storedForms forms of its key, and a search looks up the first soughtForms of its own.
	storedForms, soughtForms int

	oldest, firstUnindexed *entry[T]
	index                  map[key]*entry[T] // The oldest entry of each key.
	indexed                uint64
}

// newReceiveTable returns a table whose entries may have wildcards.
func newReceiveTable[T any]() table[T] { return table[T]{storedForms: 1, soughtForms: keyForms} }

// newMessageTable returns a table that is searched with wildcards. Two of them match its oldest entry, so that form needs no index.
func newMessageTable[T any]() table[T] { return table[T]{storedForms: keyForms - 1, soughtForms: 1} }

func (t *table[T]) isEmpty() bool { return t.oldest == nil }

// add adds value as the newest. e must be part of it.
func (t *table[T]) add(e *entry[T], value *T, k key) {
	e.value, e.key, e.order = value, k, 0
	t.oldest = e.appendTo(t.oldest, wholeTable)
	if t.firstUnindexed == nil {
		t.firstUnindexed = e
	}
}

func (t *table[T]) remove(e *entry[T]) {
	if e == t.firstUnindexed {
		t.firstUnindexed = t.after(e)
	}
	t.oldest = e.removeFrom(t.oldest, wholeTable)
	for form := 0; e.order != 0 && form < t.storedForms; form++ {
		k := e.key.widen(form)
		if oldest := e.removeFrom(t.index[k], form); oldest != nil {
			t.index[k] = oldest
		} else {
			delete(t.index, k)
		}
	}
	if t.oldest == nil {
		t.index = nil // A map never shrinks.
	}
}

// find returns the oldest value that matches k, or nil.
func (t *table[T]) find(k key) *T {
	const searchedInOrder = 16
	e := t.oldest
	for range searchedInOrder {
		if e == nil {
			return nil
		}
		if e.key.matches(k) {
			return e.value
		}
		e = t.after(e)
	}
	return t.lookUp(k)
}

func (t *table[T]) lookUp(k key) (value *T) {
	t.completeIndex()
	var oldest uint64
	for form := range t.soughtForms {
		if e := t.index[k.widen(form)]; e != nil && (value == nil || e.order < oldest) {
			value, oldest = e.value, e.order
		}
	}
	return value
}

func (t *table[T]) completeIndex() {
	if t.index == nil {
		t.index = map[key]*entry[T]{}
	}
	for e := t.firstUnindexed; e != nil; e = t.after(e) {
		t.indexed++
		e.order = t.indexed
		for form := range t.storedForms {
			k := e.key.widen(form)
			t.index[k] = e.appendTo(t.index[k], form)
		}
	}
	t.firstUnindexed = nil
}

// after returns the entry that was added after e, or nil.
func (t *table[T]) after(e *entry[T]) *entry[T] {
	if next := e.links[wholeTable].next; next != t.oldest {
		return next
	}
	return nil
}

// all yields the values, oldest first. The caller may remove the one that it has been given.
func (t *table[T]) all(yield func(*T) bool) {
	for e := t.oldest; e != nil; {
		value := e.value
		e = t.after(e)
		if !yield(value) {
			return
		}
	}
}

// appendTo adds e to the end of the list that starts at first, which may be nil. It returns the list's first entry.
func (e *entry[T]) appendTo(first *entry[T], list int) *entry[T] {
	own := &e.links[list]
	if first == nil {
		own.previous, own.next = e, e
		return e
	}
	own.previous, own.next = first.links[list].previous, first
	own.previous.links[list].next = e
	first.links[list].previous = e
	return first
}

// removeFrom takes e out of the list that starts at first. It returns the list's first entry, or nil if none is left.
func (e *entry[T]) removeFrom(first *entry[T], list int) *entry[T] {
	previous, next := e.links[list].previous, e.links[list].next
	previous.links[list].next = next
	next.links[list].previous = previous
	e.links[list].previous, e.links[list].next = nil, nil
	switch e {
	case next:
		return nil
	case first:
		return next
	}
	return first
}
