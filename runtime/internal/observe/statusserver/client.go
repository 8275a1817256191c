package statusserver

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
)

// DialFunc returns a connection to a rank's server that is ready for a query.
type DialFunc func(context.Context) (*control.Conn, error)

// DialLocal returns a function that connects to a rank on this machine. Both processes must belong to the same user.
func DialLocal(job string, rank int) DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		conn, err := control.Dial(ctx, socketName(job, rank))
		if err != nil {
			return nil, err
		}
		if err := conn.Prove(ctx, control.Dialer, control.Key{}); err != nil {
			return nil, err
		}
		return conn, nil
	}
}

// DialAddress returns a function that connects to the rank that listens at a TCP address.
func DialAddress(address string, key control.Key) DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		at, err := route.Resolve(ctx, address)
		if err != nil {
			return nil, err
		}
		return route.NewDialer(nil).Dial(ctx, at, false, key)
	}
}

// withConn runs f on a new connection, and closes that when f returns or ctx ends.
func withConn(ctx context.Context, dial DialFunc, f func(*control.Conn) error) error {
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	return f(conn)
}

func roundTrip(conn *control.Conn, q Query, response *Response) error {
	if err := conn.Send(q); err != nil {
		return err
	}
	return conn.Receive(response)
}

// timeoutError is the error of a rank that has not answered in time.
type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprint("no answer within ", time.Duration(e)) }

func (timeoutError) Unwrap() error { return context.DeadlineExceeded }

// Poll asks a rank for its report. If there is none, the response says why, and so does the error.
func Poll(ctx context.Context, dial DialFunc, rank int, timeout time.Duration) (response Response, err error) {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err = withConn(ctx, dial, func(conn *control.Conn) error { return roundTrip(conn, Query{}, &response) })
	switch {
	case err == nil && response.Report != nil:
		return response, nil
	case err == nil:
		err = errors.New("it gave no report")
	case time.Until(deadline) <= 0: // A dial can notice the deadline before the context does.
		err = timeoutError(timeout)
	}
	gone := fault.Is(err, syscall.ECONNREFUSED) || control.HungUp(err)
	return Response{Rank: rank, Problem: err.Error(), Gone: gone}, err
}

// Relay has one rank poll others, each with the given timeout, and calls handle with each
// response. It returns early if the connection fails, or is silent for twice the timeout.
// The caller notices that from the ranks that have had no response.
func Relay(ctx context.Context, dial DialFunc, ranks []int, timeout time.Duration, handle func(Response)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idle := time.AfterFunc(2*timeout, cancel)
	defer idle.Stop()
	_ = withConn(ctx, dial, func(conn *control.Conn) error {
		if err := conn.Send(Query{Relay: ranks, Timeout: timeout}); err != nil {
			return err
		}
		for range ranks {
			idle.Reset(2 * timeout)
			var response Response
			if err := conn.Receive(&response); err != nil {
				return err
			}
			handle(response)
		}
		return nil
	})
}

// CompareClocks returns how far a rank's clock is ahead of this process's. It makes a few
// round trips and uses the shortest, half of which is the most by which the offset can be wrong.
func CompareClocks(ctx context.Context, dial DialFunc) (offset, uncertainty time.Duration, err error) {
	const trips, timeout = 8, 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = withConn(ctx, dial, func(conn *control.Conn) error {
		for trip := range trips {
			sent := observe.Now()
			var response Response
			if err := roundTrip(conn, Query{Clock: true}, &response); err != nil {
				return err
			}
			half := (observe.Now() - sent) / 2
			if trip == 0 || half < uncertainty {
				offset = response.Now - (sent + half)
				uncertainty = half
			}
		}
		return nil
	})
	return offset, uncertainty, err
}
