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

// ReadHost returns the host that an NCCL topology file describes, with nothing of this one.
func ReadHost(file string) (*Host, error) { return new(Host).Override(file) }

// Override returns a copy of h in which all that an NCCL topology file says
// holds. What the file leaves out stays as it is in h.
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
	parts   int
	listed  map[string]bool // bus ids
	indexed map[string]bool // those of accelerators with an index from the file
	named   map[int]bool    // positions in NICs
}

func (h *Host) override(text string) (*Host, error) {
	system, err := document.XML(text)
	if err != nil {
		return nil, err
	}
	o := overrider{Host: *h, listed: map[string]bool{}, indexed: map[string]bool{}, named: map[int]bool{}}
	o.Nodes, o.PCI, o.Accelerators, o.NICs = slices.Clone(h.Nodes), slices.Clone(h.PCI), slices.Clone(h.Accelerators), slices.Clone(h.NICs)
	if system.Name != "system" {
		o.Fail(system.Line, "the root element is <%.80s>; want <system>", system.Name)
	}
	o.children(system, "", -1)
	if o.Err() != nil {
		return nil, o.Err()
	}
	slices.SortFunc(o.Nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	o.settleTree(h)
	o.settleAccelerators()
	o.settleNodes()
	return new(o.Host), nil
}

// children applies what lies in e, which is on a NUMA node and at a bus id, or at "" if it is no <pci>.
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
	if o.parts++; o.parts > maxParts {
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
		at, o.Nodes = len(o.Nodes), append(o.Nodes, Node{ID: id})
	}
	cpus, ok := parseMask(o.Text(e, "affinity"))
	if !ok {
		o.Refuse(e, "affinity", "hexadecimal words with commas between them")
	}
	if len(cpus) > 0 {
		taken := func(cpu int) bool { _, found := slices.BinarySearch(cpus, cpu); return found }
		for i, node := range o.Nodes {
			if slices.ContainsFunc(node.CPUs, taken) {
				o.Nodes[i].CPUs = slices.DeleteFunc(slices.Clone(node.CPUs), taken)
			}
		}
		o.Nodes[at].CPUs = cpus
	}
	return id
}

// parseMask returns the bits that are set in words of 32, the highest word first.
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

// busID reads a bus id, and writes its domain as sysfs does. The vendors' tools
// give that eight digits, and lspci none.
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

// device applies a <pci> and all in it.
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
	if p.Parent = parent; node >= 0 {
		p.Node = node
	}
	p.Class, p.Vendor = o.Hex(e, "class", 24, p.Class), o.Hex(e, "vendor", 16, p.Vendor)
	p.Rate = cmp.Or(sysfs.Leading(o.Text(e, "link_speed")), p.Rate)
	if width := o.Int(e, "link_width", 0, math.MaxUint8, 0); width > 0 && width <= maxLanes {
		p.Width = width
	}
	class, node := p.Class, p.Node
	// Clouds list a GPU or a NIC by its class alone.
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
		i, o.Accelerators = len(o.Accelerators), append(o.Accelerators, Accelerator{BusID: busID})
	}
	return &o.Accelerators[i]
}

// wireRoutes has the element of each kind of wire. NCCL has none for HCCS, and skips ours.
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
		// A target of another class is a switch, or else the CPU, which has a class of NCCL's invention.
		const cpuClass = 0x068001
		switch class := o.Hex(child, "tclass", 24, vgaClass); {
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
	name, port := o.Text(e, "name"), o.Int(e, "port", -1, math.MaxInt16, 0)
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
	if o.named[at] = true; at == len(o.NICs) {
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

// settleTree moves what the file left out along with the switch above it, and
// drops the switches of before that the file has emptied.
func (o *overrider) settleTree(before *Host) {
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

// settleAccelerators gives those without an index from the file the lowest that are free.
func (o *overrider) settleAccelerators() {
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
			o.Accelerators[i].Index, taken[next] = next, true
		}
	}
	slices.SortFunc(o.Accelerators, func(a, b Accelerator) int { return cmp.Compare(a.Index, b.Index) })
}
