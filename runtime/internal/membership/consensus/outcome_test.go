package consensus

import "testing"

func TestOutcome(t *testing.T) {
	empty := Standing{Returned: 4, Last: 40}
	holder := Standing{Returned: 4, Last: 40, Holds: true, Held: 50, Team: 1, Whole: 500}
	ahead := Standing{Returned: 5, Last: 50}
	but := func(s Standing, change func(*Standing)) Standing {
		change(&s)
		return s
	}
	for _, c := range []struct {
		name     string
		all      []Standing
		complete uint64 // 0 if they are inconsistent
	}{
		{"none holds", []Standing{empty, empty}, 4},
		{"one lacks the result", []Standing{holder, empty}, 4},
		{"all hold", []Standing{holder, holder}, 5},
		{"one has returned", []Standing{holder, ahead}, 5},
		{"one holds the call after", []Standing{holder, but(ahead, func(s *Standing) { s.Holds = true })}, 5},
		{"two teams' results", []Standing{holder, but(holder, func(s *Standing) { s.Team, s.Held = 2, 51 })}, 4},
		{"two calls apart", []Standing{holder, but(ahead, func(s *Standing) { s.Returned++ })}, 0},
		{"behind without the result", []Standing{but(holder, func(s *Standing) { s.Holds = false }), ahead}, 0},
		{"behind with another result", []Standing{but(holder, func(s *Standing) { s.Held++ }), ahead}, 0},
		{"those behind differ", []Standing{holder, but(holder, func(s *Standing) { s.Whole++ }), ahead}, 0},
		{"last calls differ", []Standing{empty, but(empty, func(s *Standing) { s.Last++ })}, 0},
		{"one team's results differ", []Standing{holder, but(holder, func(s *Standing) { s.Whole++ })}, 0},
	} {
		if complete, consistent := Outcome(c.all); complete != c.complete || consistent != (c.complete != 0) {
			t.Errorf("%s: got %d, %v; want %d", c.name, complete, consistent, c.complete)
		}
	}
}
