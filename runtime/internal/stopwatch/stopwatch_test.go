package stopwatch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestLongGapCountsOnlyInPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		w.Elapsed()
		time.Sleep(Tick)
		short := w.Elapsed()
		time.Sleep(time.Hour)
		if long := w.Elapsed(); short != Tick || long != Tick+maxGap {
			t.Errorf("counted %v, and then %v", short, long)
		}
	})
}

func TestTimeoutBehavesLikeContextWithTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 1234 * time.Millisecond
		began, cause := time.Now(), errors.New("the cause")
		ctx, cancel := WithTimeout(t.Context(), limit, cause)
		defer cancel()
		child, cancelChild := WithTimeout(ctx, time.Hour, nil)
		defer cancelChild()
		grandchild, cancelGrandchild := context.WithCancel(child)
		defer cancelGrandchild()
		if left := Left(ctx, time.Hour); left != limit {
			t.Errorf("%v are left", left)
		}
		for _, c := range []context.Context{ctx, child, grandchild} {
			<-c.Done()
			if !errors.Is(c.Err(), context.DeadlineExceeded) || !errors.Is(context.Cause(c), cause) || time.Since(began) != limit {
				t.Errorf("ended after %v with %v, because of %v", time.Since(began), c.Err(), context.Cause(c))
			}
		}
	})
}

func TestCancelDoesNotReportADeadline(t *testing.T) {
	ctx, cancel := WithTimeout(t.Context(), time.Hour, errors.New("too late"))
	cancel()
	if !errors.Is(ctx.Err(), context.Canceled) || !errors.Is(context.Cause(ctx), context.Canceled) {
		t.Errorf("ended with %v, because of %v", ctx.Err(), context.Cause(ctx))
	}
}
