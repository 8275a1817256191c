package topo

import (
	"fmt"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
)

var wired = inSystem(
	`<cpu numaid="0">`,
	gpuAt(1, "", `<nvlink target="0000:02:00.0" count="4"/><c2c count="5"/>`),
	gpuAt(2, "", `<nvlink target="0000:03:00.0" count="2"/>`),
	gpuAt(3, "", `<nvlink target="0000:04:00.0"/>`),
	gpuAt(4, "", `<nvlink target="0000:04:00.0" count="12"/>`),
	`<pci busid="0000:0b:00.0" class="0x020000"/>`,
	`</cpu><cpu numaid="1">`,
	gpuAt(5, "", `<nvlink target="0000:c0:00.0" count="6" tclass="0x068000"/><nvlink target="0000:c1:00.0" count="6" tclass="0x068000"/>`),
	gpuAt(6, "", `<nvlink target="fffffff:ff:ff.0" count="18" tclass="0x068000"/>`),
	gpuAt(7, "", `<xgmi target="0000:08:00.0" count="1" tclass="0x120000"/>`),
	gpuAt(8, "", `<xgmi target="0000:07:00.0" count="1" tclass="0x120000"/>`),
	`<pci busid="0000:09:00.0"><npu><hccs count="7"/></npu></pci>`,
	`<pci busid="0000:0a:00.0"><npu><hccs count="7"/></npu></pci>`,
	`</cpu>`,
)

func onBus(bus int) Place { return Place{BusID: fmt.Sprintf("0000:%02x:00.0", bus)} }

type pathCase struct {
	a, b Place
	want Path
}

func checkPaths(t *testing.T, h *Host, cases []pathCase) {
	t.Helper()
	for _, c := range cases {
		if there, back := h.Path(c.a, c.b), h.Path(c.b, c.a); there != c.want || back != c.want {
			t.Errorf("%v to %v is %v, and back %v; want %v", c.a, c.b, there, back, c.want)
		}
	}
}

func TestPathsOverWires(t *testing.T) {
	h, err := ReadHost(save(t, wired))
	if err != nil {
		t.Fatal(err)
	}
	checkPaths(t, h, []pathCase{
		{onBus(1), onBus(2), Path{NVLink, tuning.NVLink, 4}},
		{onBus(1), onBus(3), Path{Relayed, tuning.NVLink, 2}},
		{onBus(1), onBus(4), Path{HostBridge, tuning.PCIe, 0}},
		{onBus(1), onBus(5), Path{AcrossNodes, tuning.PCIe, 0}},
		{onBus(5), onBus(6), Path{NVLink, tuning.NVLink, 12}},
		{onBus(7), onBus(8), Path{XGMI, tuning.NVLink, 1}},
		{onBus(9), onBus(10), Path{HCCS, tuning.HCCS, 7}},
		{onBus(6), onBus(9), Path{HostBridge, tuning.PCIe, 0}},
		{onBus(6), onBus(11), Path{AcrossNodes, tuning.PCIe, 0}},
		{onBus(1), Place{}, Path{C2C, tuning.NVLink, 5}},
		{onBus(1), Place{Node: 1}, Path{AcrossNodes, tuning.PCIe, 0}},
		{onBus(5), Place{Node: 1}, Path{HostBridge, tuning.PCIe, 0}},
	})
}

func TestPaths(t *testing.T) {
	h := server(t).discover()
	remoteGPU := Place{Host: "other", BusID: onBus(3).BusID}
	checkPaths(t, h, []pathCase{
		{Place{}, Place{Node: 1}, Path{Local, tuning.SHM, 0}},
		{Place{}, Place{Process: 1}, Path{SharedMemory, tuning.SHM, 0}},
		{Place{}, Place{Host: "other"}, Path{Network, tuning.TCP, 0}},
		{Place{}, remoteGPU, Path{Network, tuning.TCP, 0}},
		{onBus(3), remoteGPU, Path{Network, tuning.Network, 0}},
		{onBus(3), onBus(3), Path{Local, tuning.SHM, 0}},
		{onBus(3), onBus(7), Path{OneSwitch, tuning.PCIe, 0}},
		{onBus(3), onBus(6), Path{Switches, tuning.PCIe, 0}},
		{onBus(0x81), onBus(0x82), Path{HostBridge, tuning.PCIe, 0}},
		{onBus(3), onBus(0x81), Path{AcrossNodes, tuning.PCIe, 0}},
		{onBus(0x81), Place{Node: -1}, Path{HostBridge, tuning.PCIe, 0}},
	})
	h.NICs[2].Down = true // InfiniBand
	checkPaths(t, h, []pathCase{{onBus(3), remoteGPU, Path{Network, tuning.RoCE, 0}}})
}

func TestRankTablePaths(t *testing.T) {
	table := RankTable{[]Rank{{Server: "a", SuperPod: "0"}, {Server: "b", SuperPod: "0"}, {Server: "c"}, {Server: "c"}, {Server: "d"}}}
	hccs, roce := Path{HCCS, tuning.HCCS, 0}, Path{Network, tuning.RoCE, 0}
	same(t, "paths",
		[]Path{table.Path(1, 1), table.Path(0, 1), table.Path(2, 3), table.Path(1, 2), table.Path(3, 4), table.Path(0, 5), table.Path(-1, 0)},
		[]Path{{Local, tuning.SHM, 0}, hccs, hccs, roce, roce, roce, roce})
}
