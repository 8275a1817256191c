package checkpoint

// progress says how far a rank has come since the job started without any step.
type progress int

const (
	// beyondFirst means that the directory may hold, or may have lost, more than the job's first step.
	beyondFirst progress = iota
	// beforeFirst means that the rank has never completed a Save.
	beforeFirst
	// atFirst means that the directory holds nothing but the job's first step, if that.
	atFirst
)

// discardInterruptedFirstStep discards the job's first step if it is the only one,
// and some rank never saved it. It reports whether it did so.
//
// That a rank has no step proves nothing, since its disk may have been lost. The
// proof is a history file of the same history as the others', which is still new.
func (r *rollback) discardInterruptedFirstStep() (bool, error) {
	own, err := r.progress()
	reports, err := r.exchange(report{history: r.files.history().history, progress: own}, err)
	if err != nil {
		return false, err
	}
	interrupted := false
	for _, rank := range r.live {
		if reports[rank].progress == beyondFirst || reports[rank].history != reports[r.live[0]].history {
			return false, nil
		}
		interrupted = interrupted || reports[rank].progress == beforeFirst
	}
	if !interrupted {
		return false, nil
	}
	// The history files stay until all ranks have discarded, so a kill here leaves the proof in place.
	return true, r.shareError(r.dir.discardAfter(-1))
}

func (r *rollback) progress() (progress, error) {
	current, steps := r.files.history(), r.files.manifests
	switch {
	case len(r.files.histories) != 1 || len(steps) > 1:
		return beyondFirst, nil
	case len(steps) == 0 && current.stage == stageNew:
		return beforeFirst, nil
	case len(steps) == 0:
		return atFirst, nil
	}
	m, err := r.dir.newestManifest(r.files, steps[0])
	if m == nil || !m.first || m.history != current.history {
		return beyondFirst, err
	}
	return atFirst, nil
}
