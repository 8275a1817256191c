package doctorcmd

import (
	"fmt"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/tools/goccl/internal/units"
)

const fixReach = "open the ranks' ports both ways (" + string(param.PortRange) + "), or choose a network that all hosts share (" + string(param.SocketIfname) + ")"

// pathFindings returns the findings about the measured paths' reach, latency and bandwidth.
func (r *report) pathFindings() (found []finding) {
	if cut := filter(r.Paths, func(p path) bool { return p.Failure != "" && p.Failure != stalled }); len(cut) > 0 {
		found = append(found, reachCheck.problem(levelError, fixReach, "no connection %s: %s", r.name(cut), cut[0].Failure))
	}
	if lossy := filter(r.Paths, func(p path) bool { return p.Failure == stalled }); len(lossy) > 0 {
		found = append(found, mtuCheck.problem(levelError, fixLoss, "small messages pass %s, but large ones do not", r.name(lossy)))
	}
	if trips := knownValues(r.Paths, roundTrip); len(trips) == len(r.Paths) && found == nil {
		found = append(found, reachCheck.ok("all %d paths that were tried work", len(r.Paths)))
	}

	if late := filter(r.Paths, r.late()); len(late) > 0 {
		found = append(found, latencyCheck.problem(levelWarning, "look for load on those hosts and links, or place the job's hosts closer together",
			"late %s: a round trip takes %s, against %s on good paths", r.name(late), span(knownValues(late, roundTrip), units.Time), units.Time(r.goodRoundTrip())))
	} else if all := knownValues(r.Paths, roundTrip); all != nil {
		found = append(found, latencyCheck.ok("a round trip takes %s", span(all, units.Time)))
	}

	if slow := filter(r.Paths, r.slow()); len(slow) > 0 {
		f := bandwidthCheck.problem(levelWarning, "check the link's speed, errors and load (ethtool, ip -s link), and the choice of interface ("+string(param.SocketIfname)+")",
			"slow %s: %s, ", r.name(slow), span(knownValues(slow, bandwidth), units.BitRate))
		if good := r.goodBandwidth(); slow[0].Bandwidth < slowFraction*good {
			f.Text += fmt.Sprintf("against %s on good paths", units.BitRate(good))
		} else {
			f.Text += "with NICs of " + units.BitRate(r.nicSpeed(slow[0]))
			f.Fix += "; if one flow is limited, raise " + string(param.SocketsPerPeer)
		}
		found = append(found, f)
	} else if all := knownValues(r.Paths, bandwidth); len(all) == len(r.Paths) {
		found = append(found, bandwidthCheck.ok("%s", span(all, units.BitRate)))
	}
	return found
}

// span formats the range of ascending values, as in "1 to 3 ms".
func span(knownValues []float64, write func(float64) string) string {
	if len(knownValues) == 0 {
		return "-"
	}
	least := write(knownValues[0])
	most := write(knownValues[len(knownValues)-1])
	if least == most {
		return least
	}
	if number, unit, _ := strings.Cut(least, " "); strings.HasSuffix(most, " "+unit) {
		least = number
	}
	return least + " to " + most
}

// name describes a set of paths: as all paths, as all paths of one host, or as a list.
func (r *report) name(paths []path) string {
	if len(paths) == len(r.Paths) && len(r.Hosts) > 2 {
		return "between any hosts"
	}
	for _, h := range []int{paths[0].From, paths[0].To} {
		touches := func(p path) bool { return p.From == h || p.To == h }
		if len(paths) > 2 && len(filter(paths, touches)) == len(paths) && len(filter(r.Paths, touches)) == len(paths) {
			return "to and from " + r.Hosts[h].Name
		}
	}
	has := map[[2]int]bool{}
	for _, p := range paths {
		has[[2]int{p.From, p.To}] = true
	}
	var names []string
	for _, p := range paths {
		from, to := r.Hosts[p.From].Name, r.Hosts[p.To].Name
		switch {
		case !has[[2]int{p.To, p.From}]:
			names = append(names, "from "+from+" to "+to)
		case p.From < p.To:
			names = append(names, "between "+from+" and "+to)
		}
	}
	return joinFirst(names, ", ")
}
