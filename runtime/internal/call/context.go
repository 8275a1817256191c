package call

import (
	"context"
	"slices"
)

// mergedContext is a context that ends as soon as any of those that were added to it ends.
// While all of them have the same Done channel, or none, it is the first one and costs nothing.
type mergedContext struct {
	ctx context.Context
	// cancel ends ctx. It is nil until a context with another Done channel is added.
	cancel context.CancelCauseFunc
	added  []<-chan struct{} // the Done channels that end ctx
	stops  []func() bool     // each undoes one context.AfterFunc
}

func (m *mergedContext) add(ctx context.Context) {
	done := ctx.Done()
	if done == nil || done == m.ctx.Done() || slices.Contains(m.added, done) {
		return
	}
	if m.cancel == nil {
		m.added = append(m.added, m.ctx.Done())
		m.ctx, m.cancel = context.WithCancelCause(m.ctx)
	}
	cancel := m.cancel
	if ctx.Err() != nil {
		cancel(context.Cause(ctx)) // AfterFunc would do so too late, on another goroutine.
	}
	m.added = append(m.added, done)
	m.stops = append(m.stops, context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) }))
}

// reset lets go of all the contexts.
func (m *mergedContext) reset() {
	if m.cancel == nil {
		m.ctx = nil
		return
	}
	for _, stop := range m.stops {
		stop()
	}
	m.cancel(nil)
	*m = mergedContext{}
}
