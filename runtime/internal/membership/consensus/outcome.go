package consensus

// Standing is how far a rank had come when its team was dropped.
//
// A rank runs a call in a team, holds the result, passes that team's barrier
// and only then returns. Once it has reported its Standing for an epoch, it
// must heed neither that barrier nor the outcome of an earlier epoch.
type Standing struct {
	Returned uint64 `json:"returned"`        // calls returned
	Last     uint64 `json:"last"`            // digest of the last of them
	Holds    bool   `json:"holds,omitempty"` // the result of call Returned+1
	Held     uint64 `json:"held,omitempty"`  // its digest, comparable with others' Last
	Team     uint64 `json:"team,omitempty"`  // that made the held result
	Whole    uint64 `json:"whole,omitempty"` // a fuller digest of it, comparable only among holders
}

// Outcome settles the call in progress, given every member's standing. Calls up
// to complete return; a held result after that is dropped and redone. The
// standings are not consistent if their sequence numbers cannot be, or if
// digests of one result differ; complete is then 0.
//
// A rank that is gone may have returned a call only if every member holds that
// same team's result, so in that case the call completes. In any other, nobody
// has returned it, and it is safe to redo.
func Outcome(all []Standing) (complete uint64, consistent bool) {
	if len(all) == 0 {
		return 0, true
	}
	ahead := all[0]
	for _, s := range all {
		if s.Returned > ahead.Returned {
			ahead = s
		}
	}
	var behind *Standing
	results := map[uint64]Standing{} // of the next call, by team
	holders := 0
	for i, s := range all {
		if s.Returned < ahead.Returned {
			if behind == nil {
				behind = &all[i]
			}
			if s.Returned+1 != ahead.Returned || !s.Holds || s.Held != ahead.Last ||
				s.Whole != behind.Whole || s.Returned > 0 && s.Last != behind.Last {
				return 0, false
			}
			continue
		}
		if s.Returned > 0 && s.Last != ahead.Last {
			return 0, false
		}
		if s.Holds {
			if other, ok := results[s.Team]; ok && (s.Held != other.Held || s.Whole != other.Whole) {
				return 0, false
			}
			results[s.Team] = s
			holders++
		}
	}
	if holders == len(all) && len(results) == 1 {
		return ahead.Returned + 1, true
	}
	return ahead.Returned, true
}
