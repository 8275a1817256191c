// Package ranks runs communicators inside one test.
package ranks

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// Params turns "KEY=value" settings into options.
func Params(settings ...string) []ccl.Option {
	var opts []ccl.Option
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "=")
		opts = append(opts, ccl.WithParam(key, value))
	}
	return opts
}

// Protocols lists the protocols that this architecture has.
func Protocols() []tuning.Protocol {
	return slices.DeleteFunc(tuning.Protocols(), func(p tuning.Protocol) bool {
		return p == tuning.LL128 && runtime.GOARCH != "amd64"
	})
}

// Job returns a job with a rank for each letter of hosts, on the host of that name.
func Job(hosts string, settings ...string) ccltest.Job {
	return ccltest.Job{Hosts: strings.Split(hosts, ""), Options: Params(settings...)}
}

// OneHost puts up to 8 ranks on one host.
const OneHost = "aaaaaaaa"

// Everywhere runs a test on shared memory alone, on shared memory and TCP together, and,
// unless -short is given, on TCP alone. It passes a letter for each of 8 ranks, which names its simulated host.
func Everywhere[Hosts ~string](t *testing.T, test func(t *testing.T, on Hosts)) {
	layouts := []Hosts{OneHost, "abbacacc"}
	if !testing.Short() {
		layouts = append(layouts, "abcdefgh")
	}
	for _, on := range layouts {
		t.Run(string(on), func(t *testing.T) {
			t.Parallel()
			test(t, on)
		})
	}
}

// New makes n ranks that are closed with the test.
func New(t testing.TB, n int, settings ...string) []*ccl.Comm {
	t.Helper()
	comms, err := ccl.InitAll(t.Context(), n, Params(settings...)...)
	if err != nil {
		t.Fatal(err)
	}
	closeWith(t, comms)
	return comms
}

// On is New with a rank for each letter of hosts, on the simulated host of that name.
func On(t testing.TB, hosts string, settings ...string) []*ccl.Comm {
	t.Helper()
	id, err := ccl.NewUniqueID(t.Context(), Params("GOCCL_SOCKET_IFNAME==lo")...)
	if err != nil {
		t.Fatal(err)
	}
	comms, errs := make([]*ccl.Comm, len(hosts)), make([]error, len(hosts))
	var joining sync.WaitGroup
	for rank, host := range hosts {
		opts := append(Params(settings...), ccl.WithParam("GOCCL_HOST_ID", string(host)))
		joining.Go(func() { comms[rank], errs[rank] = ccl.InitRank(t.Context(), len(hosts), id, rank, opts...) })
	}
	joining.Wait()
	closeWith(t, comms)
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	return comms
}

func closeWith(t testing.TB, comms []*ccl.Comm) {
	t.Cleanup(func() {
		for _, c := range comms {
			if err := c.Close(); err != nil {
				t.Error(err)
			}
		}
	})
}

// Each runs f for every rank at once, and returns their errors by rank.
func Each(comms []*ccl.Comm, f func(c *ccl.Comm) error) []error {
	errs := make([]error, len(comms))
	var running sync.WaitGroup
	for i, c := range comms {
		running.Go(func() { errs[i] = f(c) })
	}
	running.Wait()
	return errs
}

// Must is Each for calls that have to succeed. A rank that fails aborts the others.
func Must(t testing.TB, comms []*ccl.Comm, f func(c *ccl.Comm) error) {
	t.Helper()
	errs := Each(comms, func(c *ccl.Comm) error {
		err := f(c)
		if err != nil {
			c.Abort()
		}
		return err
	})
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Want checks that err is a *ccl.Error with this code and these ranks at fault,
// and that its text holds every phrase.
func Want(t testing.TB, err error, code errcode.Code, blamed []int, phrases ...string) {
	t.Helper()
	e, ok := errors.AsType[*ccl.Error](err)
	if !ok || e.Code != code || !errors.Is(err, code) || !slices.Equal(e.Ranks, blamed) {
		var got []int
		if ok {
			got = e.Ranks
		}
		t.Errorf("got %v, blaming %v; want %s, blaming %v", err, got, code.String(), blamed)
		return
	}
	WantCode(t, err, code, phrases...)
}

// WantCode is Want for an error whose ranks at fault depend on timing.
func WantCode(t testing.TB, err error, code errcode.Code, phrases ...string) {
	t.Helper()
	if e, ok := errors.AsType[*ccl.Error](err); !ok || e.Code != code {
		t.Errorf("got %v, want %s", err, code.String())
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}
