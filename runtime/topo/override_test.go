package topo

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const twoGPUs = `<?xml version="1.0" encoding="UTF-16"?>
<!-- größe: it's a=1 -->
<system version="1">
  <cpu numaid="1" affinity="00000001,00000006">
    <pci busid="FFFF:FF:01.0" class="0x060400" link_speed="16 GT/s" link_width="8">
      <pci busid="00000000:0a:00.0" class='0x030200' vendor="0x10de">
        <gpu dev="1" rank="0"><nvlink target="0000:0b:00.0" count="2" tclass="0x030200"/><c2c count="5" bw="1"/></gpu>
      </pci>
      <pci busid="0b:00.0" class="0x030200" link_speed="" link_width="0"/>
      <pci busid="0000:0c:00.0" class="0x020000"/>
    </pci>
    <nic><net name="x=1 y" speed="25000" latency="0.500000"/></nic>
    <unknown><pci busid="?"/></unknown>
  </cpu>
</system>
`

func TestReadHost(t *testing.T) {
	want := &Host{
		Nodes: []Node{{1, []int{1, 2, 32}}},
		PCI: []PCI{
			{BusID: "ffff:ff:01.0", Node: 1, Class: 0x060400, Rate: 16, Width: 8},
			{BusID: "0000:0a:00.0", Parent: "ffff:ff:01.0", Node: 1, Class: 0x030200, Vendor: 0x10de},
			{BusID: "0000:0b:00.0", Parent: "ffff:ff:01.0", Node: 1, Class: 0x030200},
			{BusID: "0000:0c:00.0", Parent: "ffff:ff:01.0", Node: 1, Class: 0x020000},
		},
		Accelerators: []Accelerator{{0, "0000:0b:00.0", 1, nil}, {1, "0000:0a:00.0", 1, []Wire{{NVLink, "0000:0b:00.0", 2}, {C2C, "", 5}}}},
		NICs:         []NIC{{Name: "0000:0c:00.0", Node: 1, BusID: "0000:0c:00.0"}, {Name: "x=1 y", Speed: 25e9, Node: 1}},
	}
	files := asSaved(twoGPUs)
	files["bare numbers"] = regexp.MustCompile(`="(\d\w*)"`).ReplaceAllString(twoGPUs, "=$1")
	for name, text := range files {
		h, err := ReadHost(save(t, text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		same(t, name, h, want)
	}
}

func TestOverride(t *testing.T) {
	m := server(t)
	found := m.discover()
	h, err := found.Override(save(t, `<system>
  <cpu numaid="1" affinity="cd">
    <pci busid="0000:01:00.0">
      <pci busid="0000:06:00.0" link_width="4"><gpu dev="0"/></pci>
    </pci>
  </cpu>
  <cpu numaid="0">
    <pci busid="0000:82:00.0"><nic><net name="mlx5_1" speed="50000"/></nic></pci>
    <nic><net name="veth10" speed="-1"/></nic>
  </cpu>
</system>`))
	if err != nil {
		t.Fatal(err)
	}
	same(t, "the original", found, m.discover())

	want := m.discover()
	want.Nodes = []Node{{0, []int{1, 4, 5}}, {1, []int{0, 2, 3, 6, 7}}}
	want.PCI = []PCI{ // without the switch that has lost its GPU
		{"0000:01:00.0", "", 1, 0x060400, 0x1234, 16, 16},
		{"0000:03:00.0", "0000:01:00.0", 1, 0x030200, 0x1234, 16, 16},
		{"0000:06:00.0", "0000:01:00.0", 1, 0x030000, 0x1234, 16, 4},
		{"0000:07:00.0", "0000:01:00.0", 1, 0x020700, 0x1234, 16, 16},
		want.PCI[5],
		{"0000:82:00.0", "", 0, 0x020000, 0x1234, 16, 16},
		want.PCI[7],
	}
	want.Accelerators = []Accelerator{{0, "0000:06:00.0", 1, nil}, {1, "0000:03:00.0", 1, nil}, {2, "0000:81:00.0", 1, nil}}
	bond := &want.NICs[0]
	eth := &want.NICs[1]
	ib := &want.NICs[2]
	veth := &want.NICs[5]
	bond.Node = 0
	eth.Node = 0
	eth.Speed = 50e9
	ib.Node = 1
	veth.Node = 0
	veth.Virtual = false
	same(t, "the copy", h, want)
}

func inSystem(lines ...string) string {
	return "<system>\n" + strings.Join(lines, "\n") + "\n</system>"
}

func gpuAt(bus int, attributes, wires string) string {
	return fmt.Sprintf(`<pci busid="0000:%02x:00.0"><gpu %s>%s</gpu></pci>`, bus, attributes, wires)
}

var badTopologies = map[string]string{
	"":                                                                ":1: not XML: the file has no element",
	"<system>\n<cpu>\n\n":                                             ":2: the file ends too soon",
	inSystem("<cpu>", "</pci>"):                                       ":3: not XML: element <cpu> closed by </pci>",
	inSystem() + "\n</cpu>":                                           ":4: not XML: unexpected end element </cpu>",
	inSystem("<net latency=0.5/>"):                                    ":2: not XML: invalid XML name: .5; put every value that is not a whole number in straight quotes",
	inSystem("<cpu affinity=1,2/>"):                                   ":2: not XML: expected attribute name in element; put every value",
	inSystem("<cpu numaid/>"):                                         `:2: numaid is "numaid"; want a whole number`,
	inSystem("", `<cpu numaid="0>`):                                   ":4: not XML: unescaped <",
	inSystem() + "\n<system/>":                                        ":4: a second root element",
	"\n<graphs/>":                                                     ":2: the root element is <graphs>; want <system>",
	inSystem(strings.Repeat("<a>", 64)):                               ":2: nested deeper than the limit of 64 levels",
	inSystem(strings.Repeat("<cpu/>", maxParts+1)):                    ":2: more than the limit of 16384",
	inSystem(`<cpu numaid="one"/>`):                                   `:2: numaid is "one"; want a whole number`,
	inSystem(`<cpu numaid="0" numaid="1"/>`):                          ":2: numaid is given twice",
	inSystem(`<cpu numaid="0" affinity="0-23"/>`):                     `:2: affinity is "0-23"; want hexadecimal words`,
	inSystem(`<pci/>`):                                                ":2: busid is missing",
	inSystem(`<pci busid="0:0:0.0"/>`):                                `:2: busid is "0:0:0.0"; want a bus id`,
	inSystem(`<pci busid="00:00.0" class="gpu"/>`):                    `:2: class is "gpu"`,
	inSystem(`<cpu><gpu/></cpu>`):                                     ":2: <gpu> is not inside a <pci>",
	inSystem(gpuAt(1, "", ""), gpuAt(1, "", "")):                      ":3: the accelerator at 0000:01:00.0 is claimed twice: by <gpu> on line 2, and by <gpu> on line 3",
	inSystem(`<pci busid="01:00.0">`, `<pci busid="01:00.0"/></pci>`): ":3: bus id 0000:01:00.0 is claimed twice: by <pci> on line 2, and by <pci> on line 3",
	inSystem(gpuAt(1, "dev='3'", ""), gpuAt(2, "dev=3", "")):          ":3: device 3 is claimed twice: by 0000:01:00.0 on line 2, and by 0000:02:00.0 on line 3",
	inSystem(gpuAt(1, "rank='0'", ""), gpuAt(2, "rank=0", "")):        ":3: rank 0 is claimed twice: by 0000:01:00.0 on line 2, and by 0000:02:00.0 on line 3",
	inSystem(`<cpu numaid="0"/>`, `<cpu numaid="0"/>`):                ":3: NUMA node 0 is claimed twice",
	inSystem(`<net name="a"/>`, `<net name="a"/>`):                    `:3: port 0 of NIC "a" is claimed twice`,
}

func TestBadTopologies(t *testing.T) {
	for text, want := range badTopologies {
		for _, saved := range asSaved(text) {
			_, err := ReadHost(save(t, saved))
			refused(t, err, "file"+want)
		}
	}
	if _, err := ReadHost(save(t, inSystem(strings.Repeat("<a>", 63)+strings.Repeat("</a>", 63)))); err != nil {
		t.Errorf("64 levels: %v", err)
	}
}

// FuzzOverride checks that any file gives an error or a sound host, whose paths are alike both ways.
func FuzzOverride(f *testing.F) {
	f.Add(twoGPUs)
	f.Add(wired)
	for text := range badTopologies {
		if len(text) < 1000 {
			f.Add(text)
		}
	}
	found := server(f).discover()
	before := fmt.Sprint(*found)
	f.Fuzz(func(t *testing.T, text string) {
		h, err := found.override(text)
		same(t, "the original", fmt.Sprint(*found), before)
		if err != nil {
			return
		}
		for i, a := range h.Accelerators {
			if h.pci(a.BusID) == nil || i > 0 && a.Index <= h.Accelerators[i-1].Index {
				t.Fatalf("accelerator %v is astray in %v", a, h)
			}
		}
		for _, p := range h.PCI {
			if above := h.switchesAbove(p.BusID); len(above) > 0 && h.pci(above[len(above)-1]).Parent != "" {
				t.Fatalf("%s is in a cycle", p.BusID)
			}
			for _, q := range h.PCI {
				if a, b := (Place{BusID: p.BusID}), (Place{BusID: q.BusID}); h.Path(a, b) != h.Path(b, a) {
					t.Fatalf("%s to %s is %v, but back is %v", p.BusID, q.BusID, h.Path(a, b), h.Path(b, a))
				}
			}
		}
		same(t, "the number of NICs", len(h.NICsFor(0, 1)), len(h.NICs))
	})
}
