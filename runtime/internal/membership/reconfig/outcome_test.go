package reconfig

import "testing"

func TestOutcome(t *testing.T) {
	empty := CallState{Returned: 4, Last: 40}
	holder := CallState{Returned: 4, Last: 40, Holds: true, Held: 50, Generation: 1, Whole: 500}
	ahead := CallState{Returned: 5, Last: 50}
	but := func(s CallState, change func(*CallState)) CallState {
		change(&s)
		return s
	}
	for _, c := range []struct {
		name     string
		all      []CallState
		complete uint64 // 0 if they are inconsistent
	}{
		{"none holds", []CallState{empty, empty}, 4},
		{"one lacks the result", []CallState{holder, empty}, 4},
		{"all hold", []CallState{holder, holder}, 5},
		{"one has returned", []CallState{holder, ahead}, 5},
		{"one holds the call after", []CallState{holder, but(ahead, func(s *CallState) { s.Holds = true })}, 5},
		{"two views' results", []CallState{holder, but(holder, func(s *CallState) { s.Generation, s.Held = 2, 51 })}, 4},
		{"two calls apart", []CallState{holder, but(ahead, func(s *CallState) { s.Returned++ })}, 0},
		{"behind without the result", []CallState{but(holder, func(s *CallState) { s.Holds = false }), ahead}, 0},
		{"behind with another result", []CallState{but(holder, func(s *CallState) { s.Held++ }), ahead}, 0},
		{"those behind differ", []CallState{holder, but(holder, func(s *CallState) { s.Whole++ }), ahead}, 0},
		{"last calls differ", []CallState{empty, but(empty, func(s *CallState) { s.Last++ })}, 0},
		{"one view's results differ", []CallState{holder, but(holder, func(s *CallState) { s.Whole++ })}, 0},
	} {
		if complete, consistent := outcome(c.all); complete != c.complete || consistent != (c.complete != 0) {
			t.Errorf("%s: got %d, %v; want %d", c.name, complete, consistent, c.complete)
		}
	}
}
