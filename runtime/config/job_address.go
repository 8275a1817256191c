package config

import (
	"fmt"
	"hash/fnv"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// hasDaemons reports whether l started daemons, so that the variables of
// launchers outside it may differ from host to host.
func (v *Values) hasDaemons(l param.Launcher) bool {
	return l.Daemons && v.env[l.LocalRank] != ""
}

// jobName returns the job's name from the innermost launcher that started all of its size ranks.
func (v *Values) jobName(launchers []param.Launcher, size int) string {
	for _, l := range launchers {
		if v.size(l) != size {
			continue
		}
		if name := v.nameUnder(l); name != "" || v.hasDaemons(l) {
			return name
		}
	}
	return ""
}

// findAddress sets the job's address. Bad variables are an error only if the job may need them.
func (v *Values) findAddress(job *Job, launchers []param.Launcher) error {
	if address := Get(v, param.CommID); address != "" {
		job.Address, job.AddressFrom = address, string(param.CommID)
		return nil
	}
	for _, l := range param.Launchers() {
		var a address
		var err error
		switch {
		case v.env[l.Host] != "":
			a, err = v.namedAddress(l)
		case v.env[l.StepHosts] != "" || v.env[l.JobHosts] != "":
			a, err = v.listedAddress(l, launchers)
		default:
			continue
		}
		oneHost := job.Size == 1 || job.LocalSize == job.Size || job.LocalSize < 0 && isLoopback(a.host)
		needsAddress := !oneHost && !v.hasRankTable()
		if err == nil {
			job.Address, job.AddressFrom = net.JoinHostPort(a.host, strconv.Itoa(a.port)), a.from
		} else if needsAddress {
			return fault.Invalidf("%w; correct it, or set %s to rank 0's host:port", err, param.CommID)
		}
		break
	}
	return nil
}

type address struct {
	host string
	port int
	from string
}

// namedAddress returns the rendezvous address under a launcher that names rank 0's host.
func (v *Values) namedAddress(l param.Launcher) (address, error) {
	text := v.env[l.Host]
	a := address{strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), l.FirstPort, l.Host}
	if !isHost(a.host) {
		return a, fmt.Errorf("%s=%.80q is not a host name or an IP address", l.Host, text)
	}
	text = v.env[l.Port]
	if text == "" {
		return a, nil
	}
	port := count(text)
	if port < 1 || port > math.MaxUint16 {
		return a, fmt.Errorf("%s=%.40q is not a port, from 1 to %d", l.Port, text, math.MaxUint16)
	}
	a.port, a.from = port+1, l.Host+" and "+l.Port+"+1"
	if port == math.MaxUint16 {
		a.port, a.from = port-1, l.Host+" and "+l.Port+"-1"
	}
	return a, nil
}

// listedAddress returns the rendezvous address under a scheduler that lists hosts. It uses
// the step's hosts only if all ranks are in that one step.
func (v *Values) listedAddress(l param.Launcher, launchers []param.Launcher) (address, error) {
	list, name := v.first(l.StepHosts), v.nameUnder(l)
	inner := slices.IndexFunc(launchers, v.hasDaemons)
	if inner >= 0 || list.text == "" || v.size(l) < 2 {
		list, name = v.first(l.JobHosts), v.env[l.Allocation]
		if inner >= 0 {
			name += v.nameUnder(launchers[inner])
		}
	}
	host := firstHost(list.text)
	if host == "" {
		return address{}, fmt.Errorf("%s=%.80q is not a list of hosts, such as n[08-10],login", list.name, list.text)
	}
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return address{host, l.FirstPort + int(hash.Sum32()%uint32(l.LastPort-l.FirstPort+1)), list.name}, nil
}

// firstHost returns the first of a list such as r[0-1]n[08-10,15],login, or "" if it is malformed.
func firstHost(list string) string {
	brackets := regexp.MustCompile(`\[(\d+)(-\d+)?(,\d+(-\d+)?)*\]`)
	host, _, _ := strings.Cut(brackets.ReplaceAllString(list, "$1"), ",")
	if !isHost(host) {
		return ""
	}
	return host
}

func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || text != "" && !strings.ContainsAny(text, "[]:/, \t\n")
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}
