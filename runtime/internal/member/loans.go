package member

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// writerGrace is how long a failed rank waits for peers to stop writing to its
// buffers. Only a peer that is stopped needs longer.
const writerGrace = time.Second

type loanTerms struct {
	ID   uint64 `json:"id"`
	Size int    `json:"size"`
}

type loanKey struct {
	peer int
	id   uint64
}

type loan struct {
	region *shm.Region
	err    error
}

// loans are the blocks that this rank has given its peers, and has from them.
type loans struct {
	unregister func()

	mu       sync.Mutex
	lent     map[uint64]bool // false if some peer did not get it
	borrowed map[loanKey]loan
}

func (l *loans) open(lender shm.Lender) {
	l.lent, l.borrowed = map[uint64]bool{}, map[loanKey]loan{}
	l.unregister = shm.AddLender(lender)
}

func (l *loans) accept(peer int, terms loanTerms, file *os.File) {
	region, err := shm.Attach(file, terms.Size)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.borrowed[loanKey{peer, terms.ID}] = loan{region, err}
}

func (l *loans) giveBack(peer int, id uint64) {
	l.mu.Lock()
	region := l.borrowed[loanKey{peer, id}].region
	delete(l.borrowed, loanKey{peer, id})
	l.mu.Unlock()
	if region != nil {
		region.Release()
	}
}

// close needs the listeners to have ended.
func (l *loans) close() {
	l.unregister()
	for key := range l.borrowed {
		l.giveBack(key.peer, key.id)
	}
}

// Lend sends a block to all peers, the first time, and reports whether all have it.
func (g *Group) Lend(b shm.Block) bool {
	g.loans.mu.Lock()
	ok, tried := g.loans.lent[b.ID]
	g.loans.mu.Unlock()
	if tried {
		return ok
	}
	ok = true
	for _, c := range g.conns {
		if c != nil && ok {
			ok = c.SendFile(notice{Lend: &loanTerms{b.ID, b.Size()}}, b.File()) == nil
		}
	}
	g.loans.mu.Lock()
	defer g.loans.mu.Unlock()
	g.loans.lent[b.ID] = ok
	return ok
}

// Recall implements shm.Lender.
func (g *Group) Recall(id uint64) {
	g.loans.mu.Lock()
	_, lent := g.loans.lent[id]
	delete(g.loans.lent, id)
	g.loans.mu.Unlock()
	if lent {
		g.tell(notice{Recall: id})
	}
}

// Borrow returns a peer's block for the caller to release, or nil if it has not
// arrived yet. Its arrival rings the bell.
func (g *Group) Borrow(peer int, id uint64) (*shm.Region, error) {
	g.loans.mu.Lock()
	defer g.loans.mu.Unlock()
	l := g.loans.borrowed[loanKey{peer, id}]
	if l.err != nil {
		return nil, fault.From(l.err).In("%s: rank %d cannot attach the buffer of rank %d", g.sig.Name(), g.rank, peer).Blaming(g.rank)
	}
	if l.region != nil {
		l.region.Retain()
	}
	return l.region, nil
}

// SetWriting brackets this rank's writes to its peers' buffers.
func (g *Group) SetWriting(on bool) { g.own.SetWriting(on) }

// Withdrawn returns a rank whose buffers may be back with its caller, or -1.
// Poll reports the reason soon after.
func (g *Group) Withdrawn() int { return slices.IndexFunc(g.statuses, (*shm.Status).Failed) }

// AwaitWriters lets peers finish with this rank's buffers after Fail.
func (g *Group) AwaitWriters() {
	await(writerGrace, func() bool {
		for peer, s := range g.statuses {
			if s.Writing() && !g.exited(peer) {
				return false
			}
		}
		return true
	})
}

func (g *Group) exited(peer int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.departures, func(d departure) bool { return d.peer == peer && !d.told })
}
