package doctorcmd

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/device"
)

// expect checks findings, each against a phrase of "level check text".
func expect(t *testing.T, found []finding, phrases ...string) {
	t.Helper()
	matches := func(f finding, phrase string) bool {
		return strings.Contains(string(f.Level)+" "+string(f.Check)+" "+f.Text, phrase) && (f.Level == levelOK) == (f.Fix == "")
	}
	if !slices.EqualFunc(found, phrases, matches) {
		t.Errorf("found %+v, want %q", found, phrases)
	}
}

func TestCores(t *testing.T) {
	for want, got := range map[string]finding{
		"ok cores 8 CPUs for 8 ranks":                  checkCores(8, 8, 0, 8),
		"ok cores 64 CPUs and a quota of 8":            checkCores(64, 8, 8, 8),
		"ok cores 64 CPUs and a quota of 1":            checkCores(64, 8, 1, 1), // a container for each rank
		"warning cores a CPU quota of 2.5 for 8 ranks": checkCores(64, 8, 2.5, 8),
		"warning cores 8 ranks take turns on 2 CPUs":   checkCores(2, 8, 4, 8),
	} {
		expect(t, []finding{got}, want)
	}
}

func TestBoundRanksCountAllTheirCPUs(t *testing.T) {
	d := doctor{settings: settings{job: config.Job{Launcher: "goccl"}}}
	cores := func(second int) []finding {
		s := d.summarize([]facts{{Rank: 0, CPUs: []int{0}}, {Rank: 1, CPUs: []int{second}}}, 2, 2)
		return slices.DeleteFunc(s.Findings, func(f finding) bool { return f.Check != coresCheck })
	}
	expect(t, cores(1), "ok cores 2 CPUs for 2 ranks")
	expect(t, cores(0), "warning cores 2 ranks take turns on 1 CPU")
}

func TestDescriptors(t *testing.T) {
	expect(t, []finding{
		checkDescriptors(1024, 8, 64, 2, true),
		checkDescriptors(1024, 8, 2048, 2, true),
		checkDescriptors(1024, 8, 2048, 2, false), // it holds no rendezvous
	}, "ok", "error", "warning")
}

func TestTier(t *testing.T) {
	expect(t, []finding{
		checkTier("amd64", tuning.AVX2, "auto"),
		checkTier("arm64", tuning.Generic, "auto"),
		checkTier("amd64", tuning.Generic, "auto"),
		checkTier("amd64", tuning.AVX512, "avx2"),
		checkTier("arm64", tuning.NEON, "generic"),
		checkTier("arm64", tuning.NEON, "avx2"),
	}, "ok cpu avx2", "ok cpu generic", "warning cpu the kernels are plain Go", "warning cpu GOCCL_CPU_TIER holds the kernels to avx2",
		"warning cpu GOCCL_CPU_TIER holds the kernels to generic", "ok cpu neon")
}

func TestInterfaces(t *testing.T) {
	at := func(address string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(address)} }
	good := iface{Name: "eth0", MTU: 9000, Speed: 25e9, addresses: at("10.0.0.1"), physical: true, carrier: true}
	unplugged := iface{Name: "eth1", addresses: at("10.0.1.1"), physical: true}
	idleBridge := iface{Name: "docker0", addresses: at("172.17.0.1")}
	linkLocal := iface{Name: "veth0", addresses: at("fe80::1"), carrier: true}
	expect(t, checkInterfaces([]iface{good, idleBridge, linkLocal}), "ok interfaces eth0 10.0.0.1, MTU 9000, 25 Gb/s")
	expect(t, checkInterfaces([]iface{unplugged, linkLocal}), "warning interfaces eth1 has the address 10.0.1.1, but no link", "note")
}

func TestDevices(t *testing.T) {
	present := func(kind backend.Device, hiddenBy string) []device.Presence {
		return []device.Presence{{Kind: kind, Nodes: []string{"/dev/node"}, HiddenBy: hiddenBy}}
	}
	missing := func(backend.Backend) (device.Library, error) { return device.Library{}, errors.New("no such library") }
	installed := func(backend.Backend) (device.Library, error) {
		return device.Library{Path: "/lib/vendor.so", Version: "2.3"}, nil
	}
	f, unset := facts{Traits: map[string]string{}}, new(settings)
	expect(t, f.checkDevices([]device.Presence{{Kind: backend.CUDA}}, unset, missing), "ok devices no accelerator")
	expect(t, f.checkDevices(present(backend.CUDA, ""), unset, missing), "warning devices there is a cuda device, but no such library")
	expect(t, f.checkDevices(present(backend.XPU, ""), unset, missing), "note")
	expect(t, f.checkDevices(present(backend.CUDA, "VISIBLE"), unset, missing), "note devices VISIBLE hides")
	expect(t, f.checkDevices(present(backend.CUDA, ""), unset, withTimeout(time.Hour, installed)), "ok devices cuda: nccl with /lib/vendor.so 2.3")
	if got := f.Traits[backend.NCCL.String()]; got != "2.3" {
		t.Errorf("the version to compare is %q", got)
	}
	synctest.Test(t, func(t *testing.T) {
		wedged := func(b backend.Backend) (device.Library, error) {
			<-t.Context().Done()
			return missing(b)
		}
		expect(t, f.checkDevices(present(backend.CUDA, ""), unset, withTimeout(time.Second, wedged)), "did not load in 1s")
	})
}

func TestDevicesLoadsTheChosenBackend(t *testing.T) {
	gpu := []device.Presence{{Kind: backend.CUDA, Nodes: []string{"/dev/nvidia0"}}}
	check := func(setting string, installed backend.Backend) []finding {
		s := settings{all: []config.Setting{{Definition: param.Definition{Key: string(param.CUDABackend)}, Value: setting}}}
		f := facts{Traits: map[string]string{}}
		return f.checkDevices(gpu, &s, func(b backend.Backend) (device.Library, error) {
			if b != installed {
				return device.Library{}, errors.New(b.String() + " does not load")
			}
			return device.Library{Path: "/lib/found.so"}, nil
		})
	}
	expect(t, check("cudaipc", backend.CUDAIPC), "ok devices cuda: cudaipc with /lib/found.so")
	expect(t, check("misspelt", backend.NCCL), "ok devices cuda: nccl with")
	for setting, fix := range map[string]string{
		"nccl":    "install nccl or add its folder to LD_LIBRARY_PATH, or set GOCCL_CUDA_BACKEND=cudaipc",
		"cudaipc": "install a working driver or add its folder to LD_LIBRARY_PATH;",
	} {
		found := check(setting, backend.GOCCL)
		expect(t, found, "warning devices there is a cuda device, but "+setting+" does not load")
		if !strings.Contains(found[0].Fix, fix) {
			t.Errorf("the fix for %s is %q, want %q in it", setting, found[0].Fix, fix)
		}
	}
}

func TestLossIsReportedOnlyForAStuckPacket(t *testing.T) {
	watch := func(blocked bool, progress uint64) []finding {
		w := lossDetector{last: map[[2]netip.AddrPort]connection{}}
		c := connection{remote: netip.MustParseAddrPort("10.0.0.2:7"), mtu: 9000, acked: 70, blocked: blocked}
		w.record([]connection{c}, time.Unix(0, 0))
		c.acked += progress
		w.record([]connection{c}, time.Unix(0, 0).Add(stuckAfter))
		return w.findings()
	}
	expect(t, watch(true, 0), "error mtu small packets passed, but large ones are lost on the way to 10.0.0.2 (MTU 9000 here)")
	expect(t, watch(true, 1))
	expect(t, watch(false, 0))
}
