package verify

import (
	"strings"
	"testing"
)

// Plans that keep the contract pass the pipelined run, so these cases break it only after checkRoutes has accepted them.
func TestPipelinedRunCatchesDisorderAndDeadlock(t *testing.T) {
	for _, test := range []struct {
		name  string
		set   *planSet
		plant func(s *planSet)
		want  string
	}{
		{"unequal lags", staged(0, 1, 2), func(s *planSet) { s.delay(1, 4) }, "stage, rank 1, step "},
		{"received before it is sent", staged(0, 0, 1), func(s *planSet) { s.step(1, 1).Stage = 0 }, "deadlock, rank 0, step 0: waits for ever in pass 1"},
	} {
		s := pipeline{Call: test.set.Call, plans: test.set.plans}
		if err := s.checkRoutes(); err != nil {
			t.Fatalf("%s: %v", test.name, err)
		}
		test.plant(test.set)
		if err := s.run(8); err == nil || !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %s...", test.name, err, test.want)
		}
	}
}
