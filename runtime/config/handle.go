package config

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config/internal/syntax"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Handle reads one parameter of the process. [Bind] makes one.
type Handle[T any] struct {
	cached   atomic.Pointer[T] // set once the parameter's own cache is
	miss     func() (T, error) // the method load, bound once so that Get can pass it to cachedOr
	registry *registry
	param    *parameter
}

var errUnbound = fault.Invalidf("the handle is not from Bind")

// Bind returns a handle on key, and reads no source. To bind a key that is
// only known at run time, convert it: param.Key[int64](name). An unknown key,
// or a T that is not exactly the parameter's type, is errcode.InvalidArgument.
func Bind[T any](key param.Key[T]) (*Handle[T], error) {
	r := process()
	p, err := r.find(string(key))
	if err != nil {
		return nil, err
	}
	if _, ok := p.Type.Zero().(T); !ok {
		return nil, fault.Invalidf("%s is read as %T, not as %T", p.Key, p.Type.Zero(), *new(T))
	}
	h := &Handle[T]{registry: r, param: p}
	h.miss = h.load
	return h, nil
}

// Get returns the value. The first good value of a cached parameter is kept
// for the whole process, and then read without a lock or an allocation. Any
// other parameter is read from its sources each time.
func (h *Handle[T]) Get() (T, error) { return h.cachedOr(h.miss) }

// cachedOr takes the slow path as an argument, because only then does the
// compiler count that call as cheap enough to inline Get.
func (h *Handle[T]) cachedOr(miss func() (T, error)) (zero T, _ error) {
	if value := h.cached.Load(); value != nil {
		return *value, nil
	}
	if miss == nil {
		return zero, errUnbound
	}
	return miss()
}

func (h *Handle[T]) load() (T, error) {
	s, err := h.registry.current(h.param)
	if err != nil {
		return *new(T), err
	}
	value := s.Typed.(T)
	if s == h.param.cached.Load() {
		h.cached.Store(&value)
	}
	return value, nil
}

// Raw copies the value's bytes to buf and returns their number. If buf is too
// short, it copies nothing and returns the number with errcode.InvalidArgument.
// Numbers, durations (in nanoseconds) and bools are in the machine's byte
// order, strings and bytes are as they are, and other types are their text.
func (h *Handle[T]) Raw(buf []byte) (int, error) {
	if h.registry == nil {
		return 0, errUnbound
	}
	s, err := h.registry.current(h.param)
	if err != nil {
		return 0, err
	}
	raw := []byte(s.Text)
	switch value := s.Typed.(type) {
	case string:
		raw = []byte(value)
	case param.Timeouts, param.Selection, param.Table, []string:
	default:
		if raw, err = binary.Append(nil, binary.NativeEndian, value); err != nil {
			return 0, fault.Errorf(errcode.Internal, "%s: %w", h.param.Key, err)
		}
	}
	if len(raw) > len(buf) {
		return len(raw), fault.Invalidf("%s needs a buffer of %d bytes, not %d", h.param.Key, len(raw), len(buf))
	}
	return copy(buf, raw), nil
}

// current returns the value that p has in this process now. For a bad value it returns both the setting and its error.
func (r *registry) current(p *parameter) (*setting, error) {
	if s := p.cached.Load(); s != nil {
		return s, nil
	}
	pass, err := r.read(nil)
	if err != nil {
		return nil, err
	}
	defer pass.flush()
	s := pass.throughCache(p)
	return s, s.err
}

// throughCache works like resolve, but it uses and fills the cache of p.
func (r *reading) throughCache(p *parameter) *setting {
	if s := p.cached.Load(); s != nil {
		return s
	}
	s := r.resolve(p)
	if s.err != nil || !p.has(param.FlagCached) {
		return s
	}
	noCache := r.resolveKey(string(param.NoCache))
	if noCache.err != nil {
		r.warn("ignoring %v", noCache.err)
	}
	if keys := noCache.Typed.([]string); slices.Contains(keys, p.Key) || slices.Contains(keys, syntax.All) {
		return s
	}
	p.cached.CompareAndSwap(nil, s)
	return p.cached.Load()
}
