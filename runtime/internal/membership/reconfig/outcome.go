package reconfig

// CallState is how far a rank had come when its view failed.
//
// A rank runs a call in a view, holds the result, passes that view's barrier and only then returns. Once it has
// started a round with its CallState, it must not return the call because of that barrier or of an earlier round.
type CallState struct {
	Returned uint64 `json:"returned"` // how many calls the rank has returned
	Last     uint64 `json:"last"`     // a digest of the last of them

	// Holds says that the rank has the result of call Returned+1. The remaining fields describe that result.
	Holds      bool   `json:"holds,omitempty"`
	Held       uint64 `json:"held,omitempty"`       // its digest, which can be compared with another rank's Last
	Whole      uint64 `json:"whole,omitempty"`      // a digest of all of it, which can be compared only among holders
	Generation uint64 `json:"generation,omitempty"` // of the view that computed it
}

// outcome decides the interrupted call, given the state of every participant. The calls up to number complete
// return, and a held result of a later one is dropped. The states are not consistent if their call numbers
// are impossible, or if digests of one result differ.
//
// A rank that is gone can have returned a call only if every participant holds that same view's result, so
// in that case the call completes. In any other case no rank has returned it, and it is safe to run it again.
func outcome(states []CallState) (complete uint64, consistent bool) {
	var ahead CallState
	for _, s := range states {
		if s.Returned >= ahead.Returned {
			ahead = s
		}
	}
	var behind *CallState
	results := map[uint64]CallState{} // of the next call, by generation
	holders := 0
	for i, s := range states {
		if s.Returned < ahead.Returned {
			if behind == nil {
				behind = &states[i]
			}
			holdsLast := s.Returned+1 == ahead.Returned && s.Holds && s.Held == ahead.Last
			if !holdsLast || s.Whole != behind.Whole || !sameLast(s, *behind) {
				return 0, false
			}
			continue
		}
		if !sameLast(s, ahead) {
			return 0, false
		}
		if s.Holds {
			if other, ok := results[s.Generation]; ok && (s.Held != other.Held || s.Whole != other.Whole) {
				return 0, false
			}
			results[s.Generation] = s
			holders++
		}
	}
	if holders == len(states) && len(results) == 1 {
		return ahead.Returned + 1, true
	}
	return ahead.Returned, true
}

// sameLast reports whether two ranks that have returned equally many calls agree on the last result.
func sameLast(a, b CallState) bool { return a.Returned == 0 || a.Last == b.Last }
