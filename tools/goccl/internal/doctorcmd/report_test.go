package doctorcmd

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

func TestTraits(t *testing.T) {
	r := cluster(3)
	odd := func(name string, ranks ...int) traits {
		all := traits{}
		all.add(name, "a", 0, 1, 2, 3)
		all.add(name, "b", ranks...)
		return all
	}
	expect(t, r.compareTraits(odd(string(param.Algo), 4, 5)), "error settings GOCCL_ALGO differs: b on h2; a on h0, h1")
	expect(t, r.compareTraits(odd(string(param.Timeout), 5)), "warning settings GOCCL_TIMEOUT differs: b on rank 5 of h2")
	expect(t, r.compareTraits(odd(string(param.SocketIfname), 5)), "note")
	builds := odd(releaseTrait, 4, 5)
	builds[revisionTrait] = builds[releaseTrait]
	expect(t, r.compareTraits(builds), "warning version goccl's release differs: b on h2")
}

func TestNoSecretIsATrait(t *testing.T) {
	for _, d := range param.Definitions() {
		switch trait := isTrait(config.Setting{Definition: d}); {
		case trait && d.Flags&param.FlagSecret != 0:
			t.Errorf("%s is sent to rank 0", d.Key)
		case !trait && d.Flags&param.FlagMustAgree != 0:
			t.Errorf("%s is not compared", d.Key)
		}
	}
}

func text(t *testing.T, r *report, width int) string {
	t.Helper()
	var out strings.Builder
	r.finish()
	if err := r.write(&out, width); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func by(f finding, ranks ...int) finding {
	f.Ranks = ranks
	return f
}

func TestText(t *testing.T) {
	r := cluster(2)
	r.Hosts[1].Interfaces = []iface{{Name: "eth0", MTU: 1500}}
	r.Paths = []path{{From: 1, RoundTrip: 80, Bandwidth: 9e8}, {From: 1, RoundTrip: 95, Bandwidth: 2e9}}
	r.Findings = []finding{
		by(settingsCheck.problem(levelError, "unset it", "one two three four five six seven eight nine"), 3),
		by(settingsCheck.problem(levelError, "unset it", "\x1b[2J"), 0, 1),
		by(cpuCheck.ok("good"), 0, 1), by(cpuCheck.ok("good"), 2, 3),
	}
	const want = `HOST  RANKS  INTERFACE  MTU   ROUND TRIP       SENDS
h0    0-1    -          -     -                -
h1    2-3    eth0       1500  80.0 to 95.0 µs  900 Mb/s to 2 Gb/s

ok       cpu          good
error    settings     rank 3 of h1: one two three four five
                      six seven eight nine
error    settings     "h0: \x1b[2J"
                      fix: unset it

2 errors, 0 warnings
`
	if got := text(t, r, 60); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTextOfALargeJobIsShort(t *testing.T) {
	r, all := cluster(1000), traits{}
	for rank := range 2000 {
		all.add(string(param.RetryCount), fmt.Sprint(rank), rank)
		r.Findings = append(r.Findings, by(descriptorsCheck.problem(levelWarning, "raise it", "the limit is %d", rank), rank))
	}
	r.Findings = append(r.Findings, r.compareTraits(all)...)
	if got := text(t, r, 0); len(got) > 4000 || !strings.Contains(got, "and 1984 more") || !strings.Contains(got, "2001 warnings") {
		t.Errorf("got\n%s", got)
	}
}
