// Package statusserver asks ranks how they are. Each question has a connection of its own, apart
// from the job's, so that asking changes nothing there and works while the job hangs.
package statusserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/status"
)

// Query is for one rank. Monitors and ranks may be of different releases, so fields are only ever added.
type Query struct {
	// Clock asks for the time. Relay asks for an answer from each of those ranks. With neither, the rank reports.
	Clock   bool          `json:"clock,omitempty"`
	Relay   []int         `json:"relay,omitempty"`
	Timeout time.Duration `json:"patience,omitempty"` // with each
}

// Response is a rank's report, or why there is none.
type Response struct {
	Rank    int            `json:"rank"`
	Report  *status.Report `json:"report,omitempty"`
	Problem string         `json:"problem,omitempty"`
	Gone    bool           `json:"gone,omitempty"` // nobody listens
	Now     time.Duration  `json:"now,omitempty"`
}

// DialFunc returns a connection that is ready for a question.
type DialFunc func(context.Context) (*control.Conn, error)

func prefix() string { return fmt.Sprintf("goccl/status/%d/", os.Geteuid()) }

func socketName(job string, rank int) string { return fmt.Sprintf("%s%s/%d", prefix(), job, rank) }

// DialLocal reaches a rank on this machine. Both ends must be the same user's.
func DialLocal(job string, rank int) DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		conn, err := control.Dial(ctx, socketName(job, rank))
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, conn.Close)()
		if err := conn.Prove(control.Dialer, control.Key{}); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

// DialAddress reaches the rank that listens at a monitor address.
func DialAddress(address string, key control.Key) DialFunc {
	return func(ctx context.Context) (*control.Conn, error) {
		at, err := route.Resolve(ctx, address)
		if err != nil {
			return nil, err
		}
		return route.NewDialer(nil).Dial(ctx, at, false, key)
	}
}

// converse runs f on a new connection, which the end of ctx closes.
func converse(ctx context.Context, dial DialFunc, f func(*control.Conn) error) error {
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	return f(conn)
}

func exchange(conn *control.Conn, q Query) (a Response, err error) {
	if err = conn.Send(q); err == nil {
		err = conn.Receive(&a)
	}
	return a, err
}

// silence is the error of a rank that has not answered in time.
type silence time.Duration

func (s silence) Error() string { return fmt.Sprint("no answer within ", time.Duration(s)) }

func (silence) Unwrap() error { return context.DeadlineExceeded }

// FetchReport returns an answer that has a report.
func FetchReport(ctx context.Context, dial DialFunc, patience time.Duration) (a Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	deadline, _ := ctx.Deadline()
	err = converse(ctx, dial, func(conn *control.Conn) (err error) {
		a, err = exchange(conn, Query{})
		return err
	})
	if err == nil && a.Report == nil {
		err = errors.New("it gave no report")
	} else if err != nil && (ctx.Err() != nil || time.Until(deadline) <= 0) {
		err = silence(patience)
	}
	return a, err
}

// Poll returns a rank's answer, or why it gave none in time.
func Poll(ctx context.Context, dial DialFunc, rank int, patience time.Duration) Response {
	a, err := FetchReport(ctx, dial, patience)
	if err != nil {
		return Response{Rank: rank, Problem: err.Error(), Gone: fault.Is(err, syscall.ECONNREFUSED) || route.HungUp(err)}
	}
	return a
}

// Relay has one rank ask others, and hands over each answer that comes before it falls silent.
func Relay(ctx context.Context, dial DialFunc, ranks []int, patience time.Duration, take func(Response)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	quiet := time.AfterFunc(2*patience, cancel)
	defer quiet.Stop()
	_ = converse(ctx, dial, func(conn *control.Conn) error { // those left out show the error
		err := conn.Send(Query{Relay: ranks, Timeout: patience})
		for left := len(ranks); err == nil && left > 0; left-- {
			var a Response
			quiet.Reset(2 * patience)
			if err = conn.Receive(&a); err == nil {
				take(a)
			}
		}
		return err
	})
}

// CompareClocks returns how far a rank's clock is ahead, to within doubt: half the shortest of a few round trips.
func CompareClocks(ctx context.Context, dial DialFunc) (offset, doubt time.Duration, err error) {
	const trips, patience = 8, 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = converse(ctx, dial, func(conn *control.Conn) error {
		for trip := range trips {
			sent := observe.Now()
			a, err := exchange(conn, Query{Clock: true})
			if err != nil {
				return err
			}
			if half := (observe.Now() - sent) / 2; trip == 0 || half < doubt {
				offset, doubt = a.Now-sent-half, half
			}
		}
		return nil
	})
	return offset, doubt, err
}
