package doctorcmd

import (
	"fmt"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/tools/goccl/internal/units"
)

const fixReach = "open the ranks' ports both ways (" + string(param.PortRange) + "), or choose a network that all hosts share (" + string(param.SocketIfname) + ")"

// judge has a finding for each way in which paths are bad or good.
func (r *report) judge() (found []finding) {
	if cut := pick(r.Paths, func(p path) bool { return p.Failure != "" && p.Failure != stalled }); len(cut) > 0 {
		found = append(found, reachCheck.finds(serious, fixReach, "no connection %s: %s", r.name(cut), cut[0].Failure))
	}
	if lossy := pick(r.Paths, func(p path) bool { return p.Failure == stalled }); len(lossy) > 0 {
		found = append(found, mtuCheck.finds(serious, fixLoss, "small messages pass %s, but large ones do not", r.name(lossy)))
	}
	if trips := figures(r.Paths, roundTrip); len(trips) == len(r.Paths) && found == nil {
		found = append(found, reachCheck.passes("all %d paths that were tried work", len(r.Paths)))
	}

	if late := pick(r.Paths, r.late()); len(late) > 0 {
		found = append(found, latencyCheck.finds(warning, "look for load on those hosts and links, or place the job's hosts closer together",
			"late %s: a round trip takes %s, against %s on good paths", r.name(late), span(figures(late, roundTrip), units.Time), units.Time(r.goodRoundTrip())))
	} else if all := figures(r.Paths, roundTrip); all != nil {
		found = append(found, latencyCheck.passes("a round trip takes %s", span(all, units.Time)))
	}

	if slow := pick(r.Paths, r.slow()); len(slow) > 0 {
		f := bandwidthCheck.finds(warning, "check the link's speed, errors and load (ethtool, ip -s link), and the choice of interface ("+string(param.SocketIfname)+")",
			"slow %s: %s, ", r.name(slow), span(figures(slow, bandwidth), units.BitRate))
		if good := r.goodBandwidth(); slow[0].Bandwidth < slowPart*good {
			f.Text += fmt.Sprintf("against %s on good paths", units.BitRate(good))
		} else {
			f.Text += "with NICs of " + units.BitRate(r.rated(slow[0]))
			f.Fix += "; if one flow is limited, raise " + string(param.SocketsPerPeer)
		}
		found = append(found, f)
	} else if all := figures(r.Paths, bandwidth); len(all) == len(r.Paths) {
		found = append(found, bandwidthCheck.passes("%s", span(all, units.BitRate)))
	}
	return found
}

// span writes the range of ascending figures.
func span(figures []float64, write func(float64) string) string {
	if len(figures) == 0 {
		return "-"
	}
	least, most := write(figures[0]), write(figures[len(figures)-1])
	if least == most {
		return least
	}
	if number, unit, _ := strings.Cut(least, " "); strings.HasSuffix(most, " "+unit) {
		least = number
	}
	return least + " to " + most
}

// name says which paths these are: all, all of one host, or a list.
func (r *report) name(paths []path) string {
	if len(paths) == len(r.Paths) && len(r.Hosts) > 2 {
		return "between any hosts"
	}
	for _, h := range []int{paths[0].From, paths[0].To} {
		touches := func(p path) bool { return p.From == h || p.To == h }
		if len(paths) > 2 && len(pick(paths, touches)) == len(paths) && len(pick(r.Paths, touches)) == len(paths) {
			return "to and from " + r.Hosts[h].Name
		}
	}
	has := map[[2]int]bool{}
	for _, p := range paths {
		has[[2]int{p.From, p.To}] = true
	}
	var names []string
	for _, p := range paths {
		switch from, to := r.Hosts[p.From].Name, r.Hosts[p.To].Name; {
		case !has[[2]int{p.To, p.From}]:
			names = append(names, "from "+from+" to "+to)
		case p.From < p.To:
			names = append(names, "between "+from+" and "+to)
		}
	}
	return some(names, ", ")
}
