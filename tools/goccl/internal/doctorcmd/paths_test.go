package doctorcmd

import (
	"fmt"
	"math/bits"
	"testing"
)

// cluster returns a report of n hosts with two ranks each.
func cluster(n int) *report {
	r := &report{}
	for h := range n {
		r.Hosts = append(r.Hosts, host{Name: fmt.Sprint("h", h), Ranks: []int{2 * h, 2*h + 1}})
	}
	return r
}

// measured measures on a model, in which spoil changes a good path. It returns the rounds of streams.
func measured(t *testing.T, r *report, spoil func(*path)) (rounds int) {
	t.Helper()
	model := func(from, to int) path {
		p := path{From: from, To: to, RoundTrip: 50, Bandwidth: 10e9}
		spoil(&p)
		return p
	}
	err := r.measure(func(requests []request) (paths []path, _ error) {
		streamed := 0
		for h, o := range requests {
			for _, to := range o.Ping {
				p := model(h, to)
				p.Bandwidth = 0
				if p.Failure == stalled {
					p.Failure = ""
				}
				paths = append(paths, p)
			}
			if !o.Split && o.From != noHost {
				if o.To != noHost || requests[o.From].To != h {
					t.Errorf("host %d has the order %+v, and its sender %+v", h, o, requests[o.From])
				}
				paths = append(paths, model(o.From, h))
				streamed = 1
			}
		}
		rounds += streamed
		return paths, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rounds
}

func TestMeasuredPathsGrowSlowlyWithHosts(t *testing.T) {
	for _, n := range []int{2, 3, allPairsUpTo, allPairsUpTo + 1, 100, 1025} {
		r, degree := cluster(n), n-1
		if n > allPairsUpTo {
			degree = bits.Len(uint(n - 1))
		}
		rounds := measured(t, r, func(*path) {})
		if len(r.Paths) != n*degree || rounds > 4*degree {
			t.Errorf("%d hosts have %d paths in %d rounds", n, len(r.Paths), rounds)
		}
		expect(t, r.Findings, "ok reach", "ok latency a round trip takes 50.0 µs", "ok bandwidth 10 Gb/s")
	}
}

func TestBadPathsAreNamed(t *testing.T) {
	tries := 0
	for _, c := range []struct {
		hosts int
		spoil func(*path)
		want  []string
	}{
		{20, func(p *path) {
			if p.From == 7 || p.To == 7 {
				p.Bandwidth = 1e9
			}
		}, []string{"ok reach", "ok latency", "warning bandwidth slow to and from h7: 1 Gb/s, against 10 Gb/s on good paths"}},
		{3, func(p *path) {
			if p.From == 2 || p.To == 2 {
				p.RoundTrip = 30e3
			}
		}, []string{"ok reach", "warning latency late to and from h2: a round trip takes 30.0 ms, against 50.0 µs", "ok bandwidth"}},
		{4, func(p *path) {
			if p.From == 1 && p.To == 3 {
				p.RoundTrip, p.Failure = 0, "refused"
			}
		}, []string{"error reach no connection from h1 to h3: refused", "ok latency"}},
		{2, func(p *path) { p.Bandwidth, p.Failure = 0, stalled }, []string{"error mtu small messages pass from h0 to h1", "ok latency"}},
		// A path that was poor only once is no finding.
		{3, func(p *path) {
			if p.From == 0 && p.To == 1 {
				tries++
				if tries%2 == 1 {
					p.RoundTrip, p.Bandwidth = 30e3, 1e6
				}
			}
		}, []string{"ok reach", "ok latency", "ok bandwidth 10 Gb/s"}},
	} {
		r := cluster(c.hosts)
		measured(t, r, c.spoil)
		expect(t, r.Findings, c.want...)
	}
}

func TestBandwidthAgainstNICs(t *testing.T) {
	for bandwidth, want := range map[float64]string{
		8e9: "ok bandwidth", // one rank need not fill a fast NIC
		1e8: "warning bandwidth slow between h0 and h1: 100 Mb/s, with NICs of 200 Gb/s",
	} {
		r := cluster(2)
		for h := range r.Hosts {
			r.Hosts[h].Interfaces = []iface{{Speed: 200e9}}
		}
		measured(t, r, func(p *path) { p.Bandwidth = bandwidth })
		expect(t, r.Findings, "ok", "ok", want)
	}
}
