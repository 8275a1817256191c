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

// firstStepWasInterrupted reports whether the ranks' progress shows that the job's
// first step is the only one, and that some rank never saved it.
//
// That a rank has no step proves nothing, since its disk may have been lost. The
// proof is a history file of the same history as the others', which is still new.
func (r *rollback) firstStepWasInterrupted() (interrupted bool) {
	for _, o := range r.reports {
		if o.progress == beyondFirst || o.history != r.reports[0].history {
			return false
		}
		interrupted = interrupted || o.progress == beforeFirst
	}
	return interrupted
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
