package topo

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/goccl/goccl/generated/errcode"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestDiscover(t *testing.T) {
	same(t, "host", server(t).discover(), &Host{
		Nodes:      []Node{{0, []int{0, 1, 4, 5}}, {1, []int{2, 3, 6, 7}}},
		Cores:      [][]int{{0, 4}, {1, 5}, {2, 6}, {3, 7}},
		Caches:     []Cache{{1, 48 << 10, 2}, {3, 32 << 20, 4}},
		LastCaches: [][]int{{0, 1, 4, 5}, {2, 3, 6, 7}},
		PCI: []PCI{
			{"0000:01:00.0", "", 0, 0x060400, 0x1234, 16, 16},
			{"0000:03:00.0", "0000:01:00.0", 0, 0x030200, 0x1234, 16, 16},
			{"0000:04:00.0", "0000:01:00.0", 0, 0x060400, 0x1234, 16, 16},
			{"0000:06:00.0", "0000:04:00.0", 0, 0x030000, 0x1234, 16, 16},
			{"0000:07:00.0", "0000:01:00.0", 0, 0x020700, 0x1234, 16, 16},
			{"0000:81:00.0", "", 1, 0x120000, 0x1234, 8, 8},
			{"0000:82:00.0", "", 1, 0x020000, 0x1234, 16, 16},
			{"0000:83:00.0", "", 1, 0x020700, 0x1234, 16, 16},
		},
		Accelerators: []Accelerator{{0, "0000:03:00.0", 0, nil}, {1, "0000:06:00.0", 0, nil}, {2, "0000:81:00.0", 1, nil}},
		NICs: []NIC{
			{Name: "bond0", Speed: 100e9, MTU: 1500, Node: 1, BusID: "0000:82:00.0"},
			{Name: "eth0", Speed: 100e9, MTU: 1500, Node: 1, BusID: "0000:82:00.0", RDMA: "mlx5_1", Port: 1, Fabric: RoCE},
			{Name: "ib0", Speed: 200e9, MTU: 4092, BusID: "0000:07:00.0", RDMA: "mlx5_0", Port: 1, Fabric: InfiniBand},
			{Name: "lo", MTU: 65536, Node: -1, Virtual: true},
			{Name: "veth2", MTU: 1500, Node: -1, Virtual: true, Down: true},
			{Name: "veth10", MTU: 1500, Node: -1, Virtual: true},
			{Name: "mlx5_2", Speed: 2.5e9, Node: 1, Down: true, BusID: "0000:83:00.0", RDMA: "mlx5_2", Port: 1, Fabric: InfiniBand},
		},
	})
}

func TestDiscoverWithLittleToRead(t *testing.T) {
	m := newMachine(t)
	same(t, "an empty root", m.discover(), &Host{Nodes: []Node{{}}})

	m.write("sys/devices/system/cpu", "online", "0-1", "cpu0/topology/thread_siblings_list", "0-99999999999", "cpu0/cache/index0/size/x", "")
	device := m.pci("00:03.0", "0x020000", -1)
	m.write(device, "max_link_speed", "Unknown", "max_link_width", 255)
	m.nic(device+"/virtio2", "eth0", "speed", 4294967295, "mtu", "junk")
	m.link("sys/bus/pci/devices/0000:00:04.0", "gone")
	same(t, "a guest without NUMA", m.discover(), &Host{
		Nodes: []Node{{0, []int{0, 1}}},
		Cores: [][]int{{0}, {1}},
		PCI:   []PCI{{BusID: "0000:00:03.0", Class: 0x020000, Vendor: 0x1234}},
		NICs:  []NIC{{Name: "eth0", BusID: "0000:00:03.0"}},
	})

	if _, err := Discover(m.root + "/nowhere"); !errors.Is(err, errcode.InvalidArgument) {
		t.Errorf("a missing root gives %v", err)
	}
}

func TestCPULimit(t *testing.T) {
	const (
		v1 = "37 36 0:33 %s /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n38 36 0:34 / /cg/set rw - cgroup cgroup rw,cpuset"
		v2 = `46 36 0:42 %s /c\040g rw - cgroup2 cgroup2 rw`
	)
	for name, c := range map[string]struct {
		mount, top, groups string
		files              []any
		want               float64
	}{
		"v2":              {v2, "/", "0::/a/b", []any{"c g/a/b/cpu.max", "150000 100000", "c g/a/cpu.max", "max 100000"}, 1.5},
		"v2, parent":      {v2, "/", "0::/a/b", []any{"c g/a/b/cpu.max", "400000 100000", "c g/a/cpu.max", "25000 50000"}, 0.5},
		"v2, no limit":    {v2, "/", "0::/a", []any{"c g/a/cpu.max", "max 100000", "c g/b/cpu.max", "1 1"}, 0},
		"v2, namespace":   {v2, "/", "0::/", []any{"c g/cpu.max", "200000 100000"}, 2},
		"v2, outside":     {v2, "/pod", "0::/podx/a", []any{"c g/cpu.max", "300000 100000", "c g/x/a/cpu.max", "1 1"}, 3},
		"v2, zero period": {v2, "/", "0::/", []any{"c g/cpu.max", "200000 0"}, 0},
		"v1, container":   {v1, "/docker/1", "3:cpuset:/\n2:cpu,cpuacct:/docker/1/a", []any{"cg/cpu,cpuacct/a/cpu.cfs_quota_us", 250000, "cg/cpu,cpuacct/a/cpu.cfs_period_us", 100000}, 2.5},
		"v1, no limit":    {v1, "/", "2:cpu,cpuacct:/", []any{"cg/cpu,cpuacct/cpu.cfs_quota_us", -1, "cg/cpu,cpuacct/cpu.cfs_period_us", 100000}, 0},
	} {
		m := newMachine(t)
		m.write("proc/self", "mountinfo", fmt.Sprintf(c.mount, c.top), "cgroup", c.groups)
		m.write(".", c.files...)
		same(t, name, m.discover().CPULimit, c.want)
	}
}

func TestThisHost(t *testing.T) {
	first, _ := Load("")
	if second, err := Load(""); err != nil || first != second {
		t.Errorf("a second Load gives another host, or %v", err)
	}
	cpus := Affinity()
	if len(cpus) != runtime.NumCPU() || !slices.IsSorted(cpus) {
		t.Errorf("Affinity is %v on %d CPUs", cpus, runtime.NumCPU())
	}
	before := fmt.Sprint(*first)
	h, err := Load(save(t, `<system><cpu numaid="77" affinity="1"><nic><net name="lo" speed="5"/></nic></cpu></system>`))
	if err != nil || h.NodeOf([]int{0}) != 77 {
		t.Errorf("got %v, %v; want CPU 0 on node 77", h, err)
	}
	same(t, "the cached host", fmt.Sprint(*first), before)
}

func TestCPUs(t *testing.T) {
	h := server(t).discover()
	same(t, "nodes", []int{h.NodeOf([]int{0, 5}), h.NodeOf([]int{7}), h.NodeOf([]int{1, 2}), h.NodeOf([]int{8}), h.NodeOf(nil)}, []int{0, 1, -1, -1, -1})
	same(t, "cores", h.CoresOf([]int{1, 2, 5, 7, 8, 9}), [][]int{{1, 5}, {2}, {7}, {8}, {9}})
}

func TestNICsFor(t *testing.T) {
	h := &Host{
		PCI: []PCI{{BusID: "a", Parent: "left"}, {BusID: "b", Parent: "left"}, {BusID: "c", Parent: "right"}, {BusID: "d", Parent: "right"}},
		NICs: []NIC{
			{Name: "down", Speed: 400, Down: true}, {Name: "veth", Speed: 400, Node: -1, Virtual: true}, {Name: "slow", Speed: 1},
			{Name: "a", Speed: 100, BusID: "a"}, {Name: "b", Speed: 100, BusID: "b"}, {Name: "c", Speed: 100, BusID: "c"},
			{Name: "d", Speed: 100, BusID: "d"}, {Name: "far", Speed: 100, Node: 1},
		},
	}
	for _, c := range []struct {
		node, turn int
		want       string
	}{
		{0, 0, "a c b d far"}, {0, 1, "c b d a far"}, {0, 6, "b d a c far"}, {0, -1, "d a c b far"},
		{1, 1, "far c b d a"}, {-1, 0, "a c far b d"}, {-1, 2, "far b d a c"},
	} {
		var names []string
		for _, nic := range h.NICsFor(c.node, c.turn) {
			names = append(names, nic.Name)
		}
		same(t, fmt.Sprintf("node %d, turn %d", c.node, c.turn), strings.Join(names, " "), c.want+" slow veth down")
	}
	same(t, "no NICs", new(Host).NICsFor(0, 1), nil)
}

// largeServer has 384 CPUs on 8 nodes, 8 GPUs, 32 RDMA NICs, 256 other PCI functions and 100 containers.
func largeServer(t testing.TB) machine {
	m := newMachine(t)
	m.cpus(8, 24)
	for node := range 8 {
		below := func(port int) string {
			return fmt.Sprintf("%[1]x0:01.0 %[1]x1:00.0 %[1]x2:%02[2]x.0 %[1]x%[3]x:00.0", node, port, 3+port)
		}
		m.pci(below(4), "0x030200", node)
		for port := range 4 {
			device := m.pci(below(port), "0x020000", node)
			m.nic(device, fmt.Sprint("eth", 4*node+port), "speed", 400000)
			m.rdma(device, fmt.Sprint("mlx5_", 4*node+port), "Ethernet", "400 Gb/sec (4X NDR)")
		}
		for other := range 32 {
			m.pci(fmt.Sprintf("%xf:%02x.0", node, other), "0x088000", node)
		}
	}
	for i := range 100 {
		m.nic("", fmt.Sprint("veth", i), "speed", 10000)
	}
	return m
}

func BenchmarkDiscover(b *testing.B) {
	for name, root := range map[string]string{"this-host": "/", "large": largeServer(b).root} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Discover(root); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
