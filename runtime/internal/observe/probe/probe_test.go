package probe

import "testing"

// If this fails, every call takes the slow path that a tracer needs.
func TestNoTracerIsSeenWithoutOne(t *testing.T) {
	Start(Call{})
	End(Call{}, true)
	if Attached() {
		t.Error("a tracer seems to be attached")
	}
}
