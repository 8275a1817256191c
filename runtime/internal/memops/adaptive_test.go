package memops

import (
	"testing"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

func TestAdaptiveStoresFollowTheFasterKind(t *testing.T) {
	const bytes, perCall = 64 << 10, 4
	period := int(tuning.StoreTrialPeriod.Value())
	var s AdaptiveStores
	var stream bool
	now := time.Duration(1)
	for _, c := range []struct {
		cached, streamed time.Duration
		want             bool
	}{{3000, 5000, false}, {9000, 5000, true}, {5500, 5000, false}} {
		wrong := 0
		for i := range 4 * period {
			now += map[bool]time.Duration{false: c.cached, true: c.streamed}[stream]
			if i%perCall == 0 || i%13 == 0 {
				now += time.Second // the sender is late for the call, or a core is taken away
			}
			if stream = s.Record(uint64(i/perCall), bytes, func() time.Duration { return now }); i >= 2*period && stream != c.want {
				wrong++
			}
		}
		if wrong == 0 || wrong > 2*period/15 {
			t.Errorf("%+v: %d of %d messages went the other way; want a few trials", c, wrong, 2*period)
		}
	}
}
