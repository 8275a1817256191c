package topo

import (
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/topo/internal/sysfs"
)

// These are PCI class codes, which have a byte each for class, subclass and interface.
const (
	switchClass = 0x060400
	vgaClass    = 0x030000
)

const maxLanes = 32

func isNetwork(class int) bool { return class>>16 == 0x02 }

// isAccelerator reports whether class is that of a display controller or a processing accelerator.
func isAccelerator(class int) bool { return class>>16 == 0x03 || class>>16 == 0x12 }

// isBusID reports whether name has the form domain:bus:device.function.
func isBusID(name string) bool {
	return strings.Count(name, ":") == 2 && strings.Count(name, ".") == 1 && strings.Trim(name, "0123456789abcdef:.") == ""
}

// busIDs lists the PCI functions in a path of sysfs, from the CPU down.
func busIDs(path string) []string {
	return slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return !isBusID(name) })
}

func (h *Host) discoverPCI(devices sysfs.Dir) {
	names := devices.Names("")
	slices.Sort(names)
	for _, busID := range names {
		class := devices.Sub(busID).Int("class", 0)
		if !isNetwork(class) && !isAccelerator(class) {
			continue
		}
		// The display of a management controller or a hypervisor has one lane, or none.
		if class>>8 == vgaClass>>8 && lanes(devices.Sub(busID)) < 4 {
			continue
		}
		chain := busIDs(devices.Target(busID))
		if len(chain) == 0 {
			chain = []string{busID}
		}
		h.addPCI(devices, chain, class, devices.Sub(busID).Int("numa_node", -1))
		if isAccelerator(class) {
			h.Accelerators = append(h.Accelerators, Accelerator{Index: len(h.Accelerators), BusID: busID})
		}
	}
}

// lanes returns a link's width, or 0. The kernel gives 255 or 63 for a device that has no link.
func lanes(device sysfs.Dir) int {
	if width := device.Int("max_link_width", 0); width <= maxLanes {
		return width
	}
	return 0
}

// addPCI adds the last function of chain, after the switches above it. A chain
// is a root port, the upstream and downstream port of each switch, and the device.
func (h *Host) addPCI(devices sysfs.Dir, chain []string, class, node int) {
	last := len(chain) - 1
	dir := devices.Sub(chain[last])
	// An idle device slows its link down, so the current speed would mislead.
	p := PCI{BusID: chain[last], Node: node, Class: class, Vendor: dir.Int("vendor", 0)}
	p.Rate = sysfs.Leading(dir.Text("max_link_speed"))
	p.Width = lanes(dir)
	if last >= 1 {
		port := devices.Sub(chain[last-1])
		p.Rate = limitByPort(p.Rate, sysfs.Leading(port.Text("max_link_speed")))
		p.Width = limitByPort(p.Width, lanes(port))
	}
	if last >= 3 {
		p.Parent = chain[last-2]
		if h.pci(p.Parent) == nil {
			h.addPCI(devices, chain[:last-1], switchClass, node)
		}
	}
	h.PCI = append(h.PCI, p)
}

// limitByPort returns a device's speed or width, or that of its port if it is known and lower.
func limitByPort[T int | float64](device, port T) T {
	if port > 0 {
		return min(device, port)
	}
	return device
}
