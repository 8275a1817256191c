package p2p

import "context"

// CancelReceives fails those receives of a pending batch that have no message yet, with the error of a context that has ended.
// Like Check, it may block. If the communicator has failed, it leaves the batch to the next Check.
func (m *Matcher) CancelReceives(ended context.Context, b *Batch) {
	if !b.has(posted) {
		return
	}
	own := b.Context
	b.Context = ended
	err := m.contextError(b)
	b.Context = own
	if m.fatal == nil {
		m.fatal = m.Group.AsyncError()
	}
	if m.fatal == nil {
		m.withdraw(b, err)
	}
}
