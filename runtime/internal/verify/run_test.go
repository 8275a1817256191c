package verify

import (
	"strings"
	"testing"
)

// Plans that keep the contract pass the pipelined run, so these cases skip the checks that would refuse them earlier.
func TestPipelinedRunCatchesDisorderAndDeadlock(t *testing.T) {
	for _, test := range []struct {
		name  string
		set   *planSet
		plant func(s *planSet)
		want  string
	}{
		{"unequal lags", staged(0, 1, 2), func(s *planSet) { s.delay(1, 4) }, "stage, rank 1, step "},
		{"received before it is sent", staged(0, 0, 1), func(s *planSet) { s.step(1, 1).Stage = 0 }, "deadlock, rank 0, step 0, chunk 0: in pass 1 of a call of 8 segments, waits for a message from rank 1"},
	} {
		m := newMachine(test.set.Call, test.set.plans)
		if err := m.run(8, nil); err != nil {
			t.Fatalf("%s: %v", test.name, err)
		}
		test.plant(test.set)
		if err := m.run(8, nil); err == nil || !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %s...", test.name, err, test.want)
		}
	}
}
