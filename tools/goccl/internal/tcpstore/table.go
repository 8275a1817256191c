package tcpstore

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// table holds the values, the queues and the clients that wait for them. The bytes of a stored value never change,
// so a caller may read them after the method that returned them has unlocked the table.
type table struct {
	mu       sync.Mutex
	values   map[string][]byte
	queues   map[string][][]byte  // none is empty
	waiters  map[string][]*waiter // oldest first
	used     int64                // the bytes in values and queues, with itemOverhead for each
	capacity int64
}

// waiter is one client's wait or barrier.
type waiter struct {
	keys    []string      // those that did not exist when the wait began
	missing int           // how many of keys have yet to appear
	done    chan struct{} // closed when missing reaches 0
}

func newTable(capacity int64) *table {
	return &table{values: map[string][]byte{}, queues: map[string][][]byte{}, waiters: map[string][]*waiter{}, capacity: capacity}
}

func cost(key string, value []byte) int64 { return int64(len(key) + len(value) + itemOverhead) }

// reserve accounts for n more bytes. The caller holds the lock.
func (t *table) reserve(n int64) error {
	if t.used+n > t.capacity {
		return fmt.Errorf("%w: the store is full at %d bytes", ErrBadRequest, t.capacity)
	}
	t.used += n
	return nil
}

// put stores a value and wakes nobody. The caller holds the lock.
func (t *table) put(key string, value []byte) error {
	growth := cost(key, value)
	if old, exists := t.values[key]; exists {
		growth -= cost(key, old)
	}
	if err := t.reserve(growth); err != nil {
		return err
	}
	t.values[key] = value
	return nil
}

// publish stores a value and wakes all who wait for it. The caller holds the lock.
func (t *table) publish(key string, value []byte) error {
	if err := t.put(key, value); err != nil {
		return err
	}
	t.wakeAll(key)
	return nil
}

func (t *table) set(keys []string, values [][]byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, key := range keys {
		if err := t.publish(key, values[i]); err != nil {
			return err
		}
	}
	return nil
}

// get returns an empty value for a key that does not exist. PyTorch's client waits for the keys first.
func (t *table) get(keys ...string) [][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = t.values[key]
	}
	return values
}

// compareSet returns the key's value afterwards. A key that does not exist matches only an empty expected value.
// If such a key is not set, the result is expected, as it is from PyTorch's server.
func (t *table) compareSet(key string, expected, desired []byte) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	current, exists := t.values[key]
	switch {
	case bytes.Equal(current, expected):
		return desired, t.publish(key, desired)
	case exists:
		return current, nil
	}
	return expected, nil
}

func (t *table) append(key string, suffix []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.publish(key, append(t.values[key], suffix...))
}

// increment adds to a counter, which is a value in decimal that starts at 0. The caller holds the lock.
func (t *table) increment(key string, n int64) (int64, error) {
	if text, exists := t.values[key]; exists {
		old, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%w: the value of %.80q is not an integer", ErrBadRequest, key)
		}
		n += old
	}
	return n, t.put(key, strconv.AppendInt(nil, n, 10))
}

func (t *table) add(key string, n int64) (int64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum, err := t.increment(key, n)
	if err == nil {
		t.wakeAll(key)
	}
	return sum, err
}

// delete returns how many values it deleted. It leaves a queue of the same name.
func (t *table) delete(key string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	value, exists := t.values[key]
	if !exists {
		return 0
	}
	t.used -= cost(key, value)
	delete(t.values, key)
	return 1
}

func (t *table) numKeys() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(len(t.values))
}

func (t *table) listKeys() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.values))
}

// push wakes only one waiter, since only one can pop the value.
func (t *table) push(key string, value []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.reserve(cost(key, value)); err != nil {
		return err
	}
	t.queues[key] = append(t.queues[key], value)
	t.wakeOne(key)
	return nil
}

// pop returns the queue's length before the call, and its first value unless that length is 0.
func (t *table) pop(key string) (length int64, value []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue := t.queues[key]
	if len(queue) == 0 {
		return 0, nil
	}
	value = queue[0]
	queue[0] = nil
	t.used -= cost(key, value)
	t.queues[key] = queue[1:]
	if len(queue) == 1 {
		delete(t.queues, key)
	}
	return int64(len(queue)), value
}

func (t *table) queueLen(key string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(len(t.queues[key]))
}

// absent returns the keys that name neither a value nor a queue, each once. The caller holds the lock.
func (t *table) absent(keys []string) []string {
	var absent []string
	for _, key := range keys {
		if _, exists := t.values[key]; !exists && len(t.queues[key]) == 0 {
			absent = append(absent, key)
		}
	}
	slices.Sort(absent)
	return slices.Compact(absent)
}

func (t *table) check(keys []string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.absent(keys)) == 0
}

// wait returns nil if all keys exist.
func (t *table) wait(keys []string) *waiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	absent := t.absent(keys)
	if len(absent) == 0 {
		return nil
	}
	return t.addWaiter(absent)
}

// barrier counts an arrival at key. It returns nil if that makes size or more.
func (t *table) barrier(key string, size int64) (*waiter, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	arrived, err := t.increment(key, 1)
	if err != nil {
		return nil, err
	}
	if arrived < size {
		return t.addWaiter([]string{key}), nil
	}
	t.wakeAll(key)
	return nil, nil
}

// cancel withdraws w, which may be done already. If a push woke w, another waiter gets that turn.
func (t *table) cancel(w *waiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range w.keys {
		if i := slices.Index(t.waiters[key], w); i >= 0 {
			t.removeWaiter(key, i)
		} else if len(t.queues[key]) > 0 {
			t.wakeOne(key)
		}
	}
}

// The caller of each method below holds the lock.

func (t *table) addWaiter(keys []string) *waiter {
	w := &waiter{keys: keys, missing: len(keys), done: make(chan struct{})}
	for _, key := range keys {
		t.waiters[key] = append(t.waiters[key], w)
	}
	return w
}

func (t *table) removeWaiter(key string, i int) {
	t.waiters[key] = slices.Delete(t.waiters[key], i, i+1)
	if len(t.waiters[key]) == 0 {
		delete(t.waiters, key)
	}
}

func (t *table) wakeAll(key string) {
	for _, w := range t.waiters[key] {
		w.keyAppeared()
	}
	delete(t.waiters, key)
}

func (t *table) wakeOne(key string) {
	if waiters := t.waiters[key]; len(waiters) > 0 {
		waiters[0].keyAppeared()
		t.removeWaiter(key, 0)
	}
}

func (w *waiter) keyAppeared() {
	w.missing--
	if w.missing == 0 {
		close(w.done)
	}
}
