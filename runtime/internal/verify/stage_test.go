package verify

import (
	"strings"
	"testing"
)

// Plans that keep the contract pass the skewed run, so these break it once their routes are known.
func TestSkewedRunCatchesDisorderAndDeadlock(t *testing.T) {
	for _, test := range []struct {
		name    string
		subject *subject
		plant   func(s *subject)
		want    string
	}{
		{"unequal lags", staged(0, 1, 2), func(s *subject) { s.delay(1, 4) }, "stage, rank 1, step "},
		{"taken before it is sent", staged(0, 0, 1), func(s *subject) { s.step(1, 1).Stage = 0 }, "deadlock, rank 0, step 0: waits for ever in pass 1"},
	} {
		s := skew{Call: test.subject.Call, plans: test.subject.plans}
		if err := s.checkRoutes(); err != nil {
			t.Fatalf("%s: %v", test.name, err)
		}
		test.plant(test.subject)
		if err := s.run(8); err == nil || !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %s...", test.name, err, test.want)
		}
	}
}
