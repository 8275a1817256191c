package topo

import (
	"slices"
	"strconv"
	"strings"

	"github.com/goccl/goccl/runtime/topo/internal/sysfs"
)

// lastBusID returns the PCI function that a path of sysfs lies in, or "".
func lastBusID(path string) string {
	if chain := busIDs(path); len(chain) > 0 {
		return chain[len(chain)-1]
	}
	return ""
}

func (h *Host) discoverInterfaces(class sysfs.Dir) {
	for _, name := range class.Names("") {
		dir, target := class.Sub(name), class.Target(name)
		nic := NIC{Name: name, Node: -1, MTU: dir.Int("mtu", 0), BusID: lastBusID(target)}
		if target == "" && nic.MTU == 0 {
			continue // a file, such as bonding_masters
		}
		nic.Virtual = strings.Contains(target, "/virtual/")
		state := dir.Text("operstate")
		nic.Down = state == "down" || state == "lowerlayerdown"
		if !nic.Down {
			// The speed is in Mbit/s. A driver that does not know it gives -1, sometimes as an unsigned number.
			if speed := dir.Int("speed", 0); speed > 0 && speed != 1<<16-1 && speed <= maxSpeed {
				nic.Speed = int64(speed) * 1e6
			}
		}
		h.NICs = append(h.NICs, nic)
	}
	for i := range h.NICs {
		if !h.NICs[i].Virtual {
			h.propagateHardware(class, h.NICs[i])
		}
	}
}

// propagateHardware marks the bonds, VLANs and bridges on top of a physical interface as not virtual, and gives
// them its bus id.
func (h *Host) propagateHardware(class sysfs.Dir, lower NIC) {
	for _, name := range class.Sub(lower.Name).Names("upper_") {
		if i := slices.IndexFunc(h.NICs, func(n NIC) bool { return n.Name == name && n.Virtual }); i >= 0 {
			h.NICs[i].Virtual, h.NICs[i].BusID = false, lower.BusID
			h.propagateHardware(class, h.NICs[i])
		}
	}
}

func (h *Host) discoverRDMA(class sysfs.Dir) {
	for _, device := range class.Names("") {
		dir, target := class.Sub(device), class.Target(device)
		for _, number := range dir.Sub("ports").Names("") {
			port := dir.Sub("ports/" + number)
			found := NIC{Name: device, Node: -1, BusID: lastBusID(target), Virtual: strings.Contains(target, "/virtual/"), RDMA: device}
			found.Port, _ = strconv.Atoi(number)
			found.Speed = int64(sysfs.Leading(port.Text("rate")) * 1e9) // as in "200 Gb/sec (4X HDR)"
			state := port.Text("state")
			found.Down = state != "" && !strings.Contains(state, "ACTIVE")
			switch port.Text("link_layer") {
			case "InfiniBand":
				found.Fabric = InfiniBand
			case "Ethernet":
				found.Fabric = RoCE
			}
			h.addPort(found, interfaceOf(dir, port, found.Port))
		}
	}
}

// interfaceOf returns the name of an RDMA port's network interface, or "".
func interfaceOf(device, port sysfs.Dir, number int) string {
	if name := port.Text("gid_attrs/ndevs/0"); name != "" {
		return name
	}
	interfaces := device.Sub("device/net")
	for _, name := range interfaces.Names("") {
		if interfaces.Sub(name).Int("dev_port", 0) == number-1 {
			return name
		}
	}
	return ""
}

// addPort joins an RDMA port with the interface of the given name, or adds it alone.
func (h *Host) addPort(port NIC, name string) {
	i := slices.IndexFunc(h.NICs, func(n NIC) bool { return n.Name == name && n.RDMA == "" })
	if i < 0 {
		h.NICs = append(h.NICs, port)
		return
	}
	nic := &h.NICs[i]
	nic.RDMA, nic.Port, nic.Fabric = port.RDMA, port.Port, port.Fabric
	if nic.Speed == 0 && !port.Down {
		nic.Speed = port.Speed
	}
}
