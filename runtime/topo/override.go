package topo

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/runtime/topo/internal/document"
	"github.com/goccl/goccl/runtime/topo/internal/sysfs"
)

// maxParts bounds the nodes, PCI entries, wires and NICs that a file lists, together.
const maxParts = 16384

// ReadHost returns the host that an NCCL topology file describes, without discovering this host.
func ReadHost(file string) (*Host, error) { return new(Host).Override(file) }

// Override returns a copy of h with an NCCL topology file applied. What the file leaves out stays as it is in h.
func (h *Host) Override(file string) (*Host, error) {
	text, err := document.Read(file)
	if err == nil {
		h, err = h.override(text)
	}
	if err != nil {
		return nil, fileError("topology file", file, err)
	}
	return h, nil
}

// overrider applies one file to its own copy of a host.
type overrider struct {
	document.Reader
	Host
	parts   int             // counted against maxParts
	listed  map[string]bool // the bus ids in the file
	indexed map[string]bool // the bus ids of the accelerators that the file numbers
	named   map[int]bool    // the indexes in NICs that a <net> has matched
}

func (h *Host) override(text string) (*Host, error) {
	system, err := document.XML(text)
	if err != nil {
		return nil, err
	}
	o := overrider{Host: *h, listed: map[string]bool{}, indexed: map[string]bool{}, named: map[int]bool{}}
	o.Nodes = slices.Clone(h.Nodes)
	o.PCI = slices.Clone(h.PCI)
	o.Accelerators = slices.Clone(h.Accelerators)
	o.NICs = slices.Clone(h.NICs)
	if system.Name != "system" {
		o.Fail(system.Line, "the root element is <%.80s>; want <system>", system.Name)
	}
	o.children(system, "", -1)
	if o.Err() != nil {
		return nil, o.Err()
	}
	slices.SortFunc(o.Nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	o.adjustTree(h)
	o.numberAccelerators()
	o.assignNodes()
	return new(o.Host), nil
}

// children applies the children of e. node is the NUMA node that e is on, or -1. busID is that of the enclosing
// <pci>, or "".
func (o *overrider) children(e *document.Element, busID string, node int) {
	for _, child := range e.Children {
		if o.Err() != nil {
			return
		}
		switch child.Name {
		case "cpu":
			o.children(child, "", o.cpu(child))
		case "pci":
			o.device(child, busID, node)
		case "gpu", "npu":
			o.accelerator(child, busID)
		case "nic":
			o.children(child, busID, node)
		case "net":
			o.net(child, busID, node)
		}
	}
}

func (o *overrider) count(e *document.Element) {
	o.parts++
	if o.parts > maxParts {
		o.Fail(e.Line, "more than the limit of %d nodes, devices and wires", maxParts)
	}
}

// cpu applies a <cpu> and returns its NUMA node.
func (o *overrider) cpu(e *document.Element) int {
	o.count(e)
	id := o.Int(e, "numaid", -1, sysfs.MaxCPUs, -1)
	if id < 0 {
		return -1
	}
	o.Claim(fmt.Sprint("NUMA node ", id), e.Line, "<cpu>")
	at := slices.IndexFunc(o.Nodes, func(n Node) bool { return n.ID == id })
	if at < 0 {
		at = len(o.Nodes)
		o.Nodes = append(o.Nodes, Node{ID: id})
	}
	cpus, ok := parseMask(o.Text(e, "affinity"))
	if !ok {
		o.Refuse(e, "affinity", "hexadecimal words with commas between them")
	}
	if len(cpus) > 0 {
		taken := func(cpu int) bool {
			_, found := slices.BinarySearch(cpus, cpu)
			return found
		}
		for i, node := range o.Nodes {
			if slices.ContainsFunc(node.CPUs, taken) {
				o.Nodes[i].CPUs = slices.DeleteFunc(slices.Clone(node.CPUs), taken)
			}
		}
		o.Nodes[at].CPUs = cpus
	}
	return id
}

// parseMask returns the CPUs in an affinity mask: 32-bit hexadecimal words with commas between them, the highest
// word first.
func parseMask(mask string) (cpus []int, ok bool) {
	if mask == "" {
		return nil, true
	}
	if len(mask) > sysfs.MaxCPUs/4 {
		return nil, false
	}
	first := 0
	for _, word := range slices.Backward(strings.Split(strings.ToLower(mask), ",")) {
		word = strings.TrimPrefix(strings.TrimSpace(word), "0x")
		for i := range len(word) {
			digit := strings.IndexByte("0123456789abcdef", word[len(word)-1-i])
			if digit < 0 {
				return nil, false
			}
			for bit := range 4 {
				if digit>>bit&1 != 0 {
					cpus = append(cpus, first+4*i+bit)
				}
			}
		}
		first += max(32, 4*len(word))
	}
	return cpus, true
}

// busID reads a bus id, and returns it with a domain of four digits, as in sysfs. The vendors' tools write eight
// digits, and lspci omits the domain.
func (o *overrider) busID(e *document.Element, name string) string {
	id := strings.ToLower(o.Text(e, name))
	if strings.Count(id, ":") == 1 {
		id = "0:" + id
	}
	domain, rest, _ := strings.Cut(id, ":")
	number, err := strconv.ParseUint(domain, 16, 32)
	if err != nil || !isBusID(id) || len(rest) != len("00:00.0") {
		o.Refuse(e, name, "a bus id such as 0000:3b:00.0")
	}
	return fmt.Sprintf("%04x:%s", number, rest)
}

// device applies a <pci> and its children.
func (o *overrider) device(e *document.Element, parent string, node int) {
	o.count(e)
	id := o.busID(e, "busid")
	// Some files list a switch once for each device below it. Such elements are merged.
	isRepeat := o.listed[id] && o.pci(id).Parent == parent && (node < 0 || o.pci(id).Node == node)
	if !isRepeat {
		o.Claim("bus id "+id, e.Line, "<pci>")
	}
	o.listed[id] = true
	if o.pci(id) == nil {
		o.PCI = append(o.PCI, PCI{BusID: id, Node: -1})
	}
	p := o.pci(id)
	p.Parent = parent
	if node >= 0 {
		p.Node = node
	}
	p.Class = o.Hex(e, "class", 24, p.Class)
	p.Vendor = o.Hex(e, "vendor", 16, p.Vendor)
	p.Rate = cmp.Or(sysfs.Leading(o.Text(e, "link_speed")), p.Rate)
	if width := o.Int(e, "link_width", 0, math.MaxUint8, 0); width > 0 && width <= maxLanes {
		p.Width = width
	}
	class, node := p.Class, p.Node
	// The files of cloud providers list a GPU or a NIC by its class alone.
	if isAccelerator(class) {
		o.acceleratorAt(id)
	}
	o.children(e, id, node)
	if isNetwork(class) && !slices.ContainsFunc(o.NICs, func(n NIC) bool { return n.BusID == id }) {
		o.NICs = append(o.NICs, NIC{Name: id, BusID: id})
	}
}

func (o *overrider) acceleratorAt(busID string) *Accelerator {
	i := slices.IndexFunc(o.Accelerators, func(a Accelerator) bool { return a.BusID == busID })
	if i < 0 {
		i = len(o.Accelerators)
		o.Accelerators = append(o.Accelerators, Accelerator{BusID: busID})
	}
	return &o.Accelerators[i]
}

// wireRoutes gives the route of each element that describes a wire. <hccs> is goccl's own, and NCCL skips it.
var wireRoutes = map[string]Route{"nvlink": NVLink, "xgmi": XGMI, "hccs": HCCS, "c2c": C2C}

// accelerator applies a <gpu> or an <npu>.
func (o *overrider) accelerator(e *document.Element, busID string) {
	if busID == "" {
		o.Fail(e.Line, "<%s> is not inside a <pci>", e.Name)
		return
	}
	o.Claim("the accelerator at "+busID, e.Line, "<"+e.Name+">")
	a := o.acceleratorAt(busID)
	if index := o.Int(e, "dev", -1, math.MaxInt32, -1); index >= 0 {
		o.Claim(fmt.Sprint("device ", index), e.Line, busID)
		a.Index, o.indexed[busID] = index, true
	}
	if rank := o.Int(e, "rank", -1, math.MaxInt32, -1); rank >= 0 {
		o.Claim(fmt.Sprint("rank ", rank), e.Line, busID)
	}
	a.Wires = nil
	for _, child := range e.Children {
		route, ok := wireRoutes[child.Name]
		if !ok {
			continue
		}
		o.count(child)
		wire := Wire{Route: route, Count: o.Int(child, "count", 0, math.MaxInt16, 1)}
		// NCCL gives the CPU a class of its own. A target that is neither the CPU nor an accelerator is a switch.
		const cpuClass = 0x068001
		class := o.Hex(child, "tclass", 24, vgaClass)
		switch {
		case class == cpuClass:
			wire.Route = C2C
		case route != C2C && isAccelerator(class) && o.Text(child, "target") != "":
			wire.Target = o.busID(child, "target")
		}
		if wire.Count > 0 {
			a.Wires = append(a.Wires, wire)
		}
	}
}

// net applies a <net>, which names an interface or an RDMA device.
func (o *overrider) net(e *document.Element, busID string, node int) {
	o.count(e)
	name := o.Text(e, "name")
	port := o.Int(e, "port", -1, math.MaxInt16, 0)
	if name != "" {
		o.Claim(fmt.Sprintf("port %d of NIC %.80q", max(port, 0), name), e.Line, "<net>")
	}
	at := len(o.NICs)
	for i, n := range o.NICs {
		same := n.Name == name || n.RDMA == name
		if name == "" {
			same = busID != "" && n.BusID == busID
		}
		// NCCL renumbers the ports of a device with several functions, so the port only breaks a tie.
		if same && !o.named[i] && (at == len(o.NICs) || n.Port == port) {
			at = i
		}
	}
	o.named[at] = true
	if at == len(o.NICs) {
		o.NICs = append(o.NICs, NIC{Name: cmp.Or(name, busID, fmt.Sprint("net", at)), Node: -1, Port: max(port, 0)})
	}
	nic := &o.NICs[at]
	if busID != "" || node >= 0 {
		nic.BusID, nic.Node, nic.Virtual = busID, node, false
	}
	if speed := o.Int(e, "speed", -1, maxSpeed, 0); speed > 0 {
		nic.Speed = int64(speed) * 1e6
	}
}

// adjustTree handles the PCI entries that the file does not list. Each moves to the NUMA node of the nearest
// listed switch above it. A switch that no longer has any device below it is dropped.
func (o *overrider) adjustTree(before *Host) {
	used := maps.Clone(o.listed)
	for i, p := range before.PCI {
		if o.listed[p.BusID] {
			continue
		}
		above := o.switchesAbove(p.BusID)
		if at := slices.IndexFunc(above, func(id string) bool { return o.listed[id] }); at >= 0 {
			o.PCI[i].Node = o.pci(above[at]).Node
		}
		if p.Class != switchClass {
			for _, id := range append(above, p.BusID) {
				used[id] = true
			}
		}
	}
	o.PCI = slices.DeleteFunc(o.PCI, func(p PCI) bool { return !used[p.BusID] })
}

// numberAccelerators gives the lowest free indexes to the accelerators that the file did not number, in the
// order of their bus ids.
func (o *overrider) numberAccelerators() {
	taken := map[int]bool{}
	for _, a := range o.Accelerators {
		if o.indexed[a.BusID] {
			taken[a.Index] = true
		}
	}
	slices.SortFunc(o.Accelerators, func(a, b Accelerator) int { return cmp.Compare(a.BusID, b.BusID) })
	next := 0
	for i, a := range o.Accelerators {
		if !o.indexed[a.BusID] {
			for taken[next] {
				next++
			}
			o.Accelerators[i].Index = next
			taken[next] = true
		}
	}
	slices.SortFunc(o.Accelerators, func(a, b Accelerator) int { return cmp.Compare(a.Index, b.Index) })
}
