package doctorcmd

import (
	"cmp"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/generated/version"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/runtime/topo"
)

// facts are what one rank finds out by itself.
type facts struct {
	Rank        int
	Host        string // the name that the job knows it by
	Container   string // the system's host name; ranks with the same are taken to share a quota
	CPUs        []int
	Quota       float64 // in CPUs, or 0
	Descriptors uint64
	Traits      map[string]string // what to compare with other ranks, by name
	Interfaces  []iface           // those by which it is connected to other hosts
	Findings    []finding

	nics []iface
}

// checkProcess checks this process and its machine.
func checkProcess(s settings, timeout time.Duration) facts {
	f := facts{Rank: s.job.Rank, CPUs: topo.Affinity(), Traits: map[string]string{releaseTrait: version.Release}}
	f.Container, _ = os.Hostname()
	f.Host = cmp.Or(s.lookup(string(param.HostID)).Value, f.Container)
	f.Descriptors = descriptorLimit()
	hardware, err := topo.Discover("/")
	if err != nil {
		hardware = &topo.Host{}
	}
	f.Quota, f.nics = hardware.CPULimit, listInterfaces(hardware)

	if info, ok := debug.ReadBuildInfo(); ok {
		if i := slices.IndexFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.revision" }); i >= 0 {
			f.Traits[revisionTrait] = info.Settings[i].Value
		}
	}
	for _, setting := range s.all {
		if isTrait(setting) {
			f.Traits[setting.Key] = cmp.Or(setting.Value, "unset")
		}
	}
	f.Findings = slices.Concat(
		[]finding{checkTier(runtime.GOARCH, kernels.Best(), s.lookup(string(param.CPUTier)).Value), checkMemfd()},
		checkInterfaces(f.nics), f.checkDevices(device.Detect("/"), &s, withTimeout(timeout, device.Load)), s.findings)
	return f
}

// isTrait reports whether ranks should compare a setting: it is valid, not secret, and not meant to differ
// between ranks or hosts.
func isTrait(s config.Setting) bool {
	own := []string{string(param.Rank), string(param.Size), string(param.JobID), string(param.HostID)}
	return s.Err == nil && s.Flags&(param.FlagSecret|param.FlagDeprecated) == 0 &&
		s.Parser != param.ParserPath && s.Parser != param.ParserAddress && !slices.Contains(own, s.Key)
}

func checkTier(arch string, best tuning.Tier, setting string) finding {
	forced, ok := tuning.ParseTier(setting)
	// The check init reports a tier of another architecture.
	isNative := forced == tuning.Generic || (forced == tuning.NEON) == (arch == "arm64")
	switch {
	case ok && isNative && forced < best:
		return cpuCheck.problem(levelWarning, "unset it", "%s holds the kernels to %v, and this CPU has %v", param.CPUTier, forced, best)
	case best == tuning.Generic && arch == "amd64":
		return cpuCheck.problem(levelWarning, "pass the host's CPU features to the virtual machine, and build without the tag purego",
			"the kernels are plain Go, which is slow: this CPU or build lacks %v", tuning.AVX2)
	}
	return cpuCheck.ok("%v kernels", best)
}
