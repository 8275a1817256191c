package consensus

// caller is a rank's program, which makes collective calls with recovery on.
//
// A team is named by its epoch. Its lowest rank, the hub, collects the
// contributions and hands out the result, then collects the acknowledgements
// and releases the call. It also collects the reports that form the team.
//
// A rank stays in its old team until the very moment that it reports, which is
// the most that Standing allows.
type caller struct {
	standing Standing
	team     uint64 // the epoch last reported for
	mustered bool   // it has reported, and waits for the outcome
	calling  bool
	early    []func() // words that have come before their call began

	contributions, acknowledgements int
	reports                         map[uint64][]Standing // by epoch
}

func digest(call, team uint64) uint64 { return call<<32 | team }

func (w *world) moreCalls(n uint64) {
	w.calls += n
	for _, p := range w.ranks {
		p.later(w.upTo(w.Latency), p.call)
	}
}

func (p *process) teammates() []int { return p.w.memberships[p.team] }
func (p *process) hub() *process    { return p.w.ranks[p.teammates()[0]] }

func (p *process) awaits(rank int) bool {
	return (p.calling || p.mustered) && (p == p.hub() || rank == p.hub().rank)
}

// tell sends a word about the current call, which is heeded only within that call and team.
func (p *process) tell(to *process, word func(*process)) {
	team, returned := p.team, p.standing.Returned
	var hear func()
	hear = func() {
		switch {
		case to.fate != Member || to.team != team:
		case !to.calling || to.standing.Returned < returned:
			to.early = append(to.early, hear)
		default:
			word(to)
		}
	}
	p.w.send(p, to, 0, hear)
}

func (p *process) tellAll(word func(*process)) {
	for _, rank := range p.teammates() {
		p.tell(p.w.ranks[rank], word)
	}
}

// call begins the next call, if there is one.
func (p *process) call() {
	if p.calling || p.mustered || p.fate != Member || p.standing.Returned == p.w.calls {
		return
	}
	p.calling, p.contributions, p.acknowledgements = true, 0, 0
	if !p.w.Broadcast {
		p.tell(p.hub(), (*process).onContribution)
	} else if p == p.hub() {
		p.tellAll((*process).onResult)
	}
	early := p.early
	p.early = nil
	for _, hear := range early {
		hear()
	}
}

func (p *process) onContribution() {
	if p.contributions++; p.contributions == len(p.teammates()) {
		p.tellAll((*process).onResult)
	}
}

func (p *process) onResult() {
	s := &p.standing
	s.Holds, s.Team, s.Held = true, p.team, digest(s.Returned+1, p.team)
	s.Whole = ^s.Held
	p.tell(p.hub(), (*process).onAcknowledgement)
}

func (p *process) onAcknowledgement() {
	if p.acknowledgements++; p.acknowledgements == len(p.teammates()) {
		p.tellAll((*process).onRelease)
	}
}

func (p *process) onRelease() {
	p.complete()
	p.call()
}

// complete returns the held result to the program.
func (p *process) complete() {
	p.w.checkReturn(p)
	p.standing, p.calling = Standing{Returned: p.standing.Returned + 1, Last: p.standing.Held}, false
}

// muster drops the team and reports for the latest epoch, unless that is in doubt too.
func (p *process) muster() {
	if p.fate != Member || p.team == p.epoch {
		return
	}
	if p.doubts() {
		p.node.Want()
		p.advance()
		return
	}
	p.team, p.mustered, p.calling, p.early = p.epoch, true, false, nil
	hub, epoch, standing := p.hub(), p.epoch, p.standing
	p.w.logf("%d reports for epoch %d: %+v", p.rank, epoch, standing)
	p.w.send(p, hub, 0, func() { hub.onReport(p.rank, epoch, standing) })
}

func (p *process) onReport(from int, epoch uint64, standing Standing) {
	w := p.w
	if p.reports == nil {
		p.reports = map[uint64][]Standing{}
	}
	if p.reports[epoch] = append(p.reports[epoch], standing); len(p.reports[epoch]) == len(w.memberships[epoch]) {
		complete, consistent := Outcome(p.reports[epoch])
		if !consistent {
			w.failf("the standings of epoch %d are taken for inconsistent: %+v", epoch, p.reports[epoch])
		}
		w.checkOutcome(p.reports[epoch], complete)
		for _, rank := range w.memberships[epoch] {
			w.send(p, w.ranks[rank], 0, func() { w.ranks[rank].onOutcome(epoch, complete) })
		}
	}
	if w.Asks && epoch > p.epoch {
		p.node.Ask(from)
		p.advance()
	}
}

func (p *process) onOutcome(epoch, complete uint64) {
	if p.fate != Member || p.team != epoch {
		return
	}
	if p.standing.Returned < complete {
		p.complete()
	}
	if p.standing.Returned != complete {
		p.w.failf("rank %d has returned %d calls, and the outcome is %d", p.rank, p.standing.Returned, complete)
	}
	p.standing, p.mustered = Standing{Returned: complete, Last: p.standing.Last}, false
	p.call()
}
