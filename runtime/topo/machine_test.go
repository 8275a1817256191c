package topo

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// machine builds a made-up sysfs, with the links that the kernel makes.
type machine struct {
	testing.TB
	root string
}

func newMachine(t testing.TB) machine { return machine{t, t.TempDir()} }

func (m machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// write makes files in dir from pairs of name and content.
func (m machine) write(dir string, pairs ...any) {
	for i := 0; i < len(pairs); i += 2 {
		file := filepath.Join(m.root, dir, fmt.Sprint(pairs[i]))
		m.must(os.MkdirAll(filepath.Dir(file), 0o700))
		m.must(os.WriteFile(file, fmt.Appendln(nil, pairs[i+1]), 0o600))
	}
}

func (m machine) link(name, target string) {
	name = filepath.Join(m.root, name)
	relative, err := filepath.Rel(filepath.Dir(name), filepath.Join(m.root, target))
	m.must(err)
	m.must(os.MkdirAll(filepath.Dir(name), 0o700))
	m.must(os.Symlink(relative, name))
}

// cpus adds nodes of so many cores, whose second CPUs follow all first ones.
func (m machine) cpus(nodes, cores int) {
	const system = "sys/devices/system/"
	all := nodes * cores
	m.write(system, "cpu/online", fmt.Sprint("0-", 2*all-1), "node/online", fmt.Sprint("0-", nodes-1))
	for node := range nodes {
		first, last := node*cores, (node+1)*cores-1
		m.write(fmt.Sprint(system, "node/node", node), "cpulist", fmt.Sprintf("%d-%d,%d-%d", first, last, all+first, all+last))
		m.write(fmt.Sprint(system, "cpu/cpu", first, "/cache/index2"), "level", 3, "type", "Unified", "size", "32768K",
			"shared_cpu_list", fmt.Sprintf("%d-%d,%d-%d", first, last, all+first, all+last))
	}
	for cpu := range 2 * all {
		m.write(fmt.Sprint(system, "cpu/cpu", cpu), "topology/thread_siblings_list", fmt.Sprintf("%d,%d", cpu%all, all+cpu%all))
	}
	m.write(system+"cpu/cpu0/cache/index0", "level", 1, "type", "Data", "size", "48K", "shared_cpu_list", fmt.Sprint("0,", all))
	m.write(system+"cpu/cpu0/cache/index1", "level", 1, "type", "Instruction", "size", "32K")
}

// pci adds a function and the bridges above it, each given as bus:device.function, and returns its folder.
func (m machine) pci(chain, class string, node int) string {
	dir := "sys/devices/pci0000:00"
	for _, id := range strings.Fields(chain) {
		dir += "/0000:" + id
		if _, err := os.Stat(filepath.Join(m.root, dir)); err != nil {
			m.write(dir, "class", "0x060400", "vendor", "0x1234", "numa_node", node, "max_link_speed", "16.0 GT/s PCIe", "max_link_width", 16)
			m.link("sys/bus/pci/devices/0000:"+id, dir)
		}
	}
	m.write(dir, "class", class)
	return dir
}

// nic adds an interface of a device, or a virtual one if that is "".
func (m machine) nic(device, name string, pairs ...any) string {
	if device == "" {
		device = "sys/devices/virtual"
	}
	dir := path.Join(device, "net", name)
	m.write(dir, append([]any{"mtu", 1500, "operstate", "up"}, pairs...)...)
	m.link("sys/class/net/"+name, dir)
	return dir
}

func (m machine) rdma(device, name, layer, rate string) string {
	dir := path.Join(device, "infiniband", name)
	m.write(dir+"/ports/1", "link_layer", layer, "rate", rate, "state", "4: ACTIVE")
	m.link(dir+"/device", device)
	m.link("sys/class/infiniband/"+name, dir)
	return dir + "/ports/1"
}

func (m machine) discover() *Host {
	h, err := Discover(m.root)
	m.must(err)
	return h
}

// server has two nodes. The first has two GPUs and a NIC below two levels of switches.
func server(t testing.TB) machine {
	m := newMachine(t)
	m.cpus(2, 2)
	m.pci("00:01.0 01:00.0 02:00.0 03:00.0", "0x030200", 0)
	m.pci("00:01.0 01:00.0 02:01.0 04:00.0 05:00.0 06:00.0", "0x030000", 0)
	ib := m.pci("00:01.0 01:00.0 02:02.0 07:00.0", "0x020700", 0)
	m.nic(ib, "ib0", "mtu", 4092)
	m.rdma(ib, "mlx5_0", "InfiniBand", "200 Gb/sec (4X HDR)")
	m.write(m.pci("00:02.0 08:00.0", "0x030000", 0), "max_link_width", 1) // a management controller
	m.pci("00:03.0 09:00.0", "0x010802", 0)                               // a disk
	m.pci("80:01.0 81:00.0", "0x120000", 1)
	m.write("sys/bus/pci/devices/0000:80:01.0", "max_link_speed", "8.0 GT/s PCIe", "max_link_width", 8)
	ethernet := m.pci("80:02.0 82:00.0", "0x020000", 1)
	m.link(m.nic(ethernet, "eth0", "speed", 100000)+"/upper_bond0", m.nic("", "bond0", "speed", 100000))
	m.write(m.rdma(ethernet, "mlx5_1", "Ethernet", "100 Gb/sec (2X HDR)"), "gid_attrs/ndevs/0", "eth0")
	m.write(m.rdma(m.pci("80:03.0 83:00.0", "0x020700", 1), "mlx5_2", "InfiniBand", "2.5 Gb/sec (1X SDR)"), "state", "1: DOWN")
	m.nic("", "lo", "mtu", 65536, "operstate", "unknown")
	m.nic("", "veth10", "speed", -1)
	m.nic("", "veth2", "speed", 10000, "operstate", "lowerlayerdown")
	m.write("sys/class/net", "bonding_masters", "bond0")
	return m
}

// save writes a file and returns its path.
func save(t testing.TB, text string) string {
	m := newMachine(t)
	file := filepath.Join(m.root, "file")
	m.must(os.WriteFile(file, []byte(text), 0o600))
	return file
}
