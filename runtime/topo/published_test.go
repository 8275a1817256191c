package topo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// published returns the path of a file from other projects, which are kept
// beside the repository. Their addresses are strangers': never connect to them.
func published(t *testing.T, name string) string {
	t.Helper()
	const data = "../../../shared/data"
	if _, err := os.Stat(data); err != nil {
		t.Skip("no published files: ", err)
	}
	return filepath.Join(data, name)
}

func TestPublishedTopologies(t *testing.T) {
	type counts struct{ nodes, switches, accelerators, nics, pci, wires int }
	for name, want := range map[string]counts{
		"aws-p4d-24xl":       {2, 4, 8, 4, 16, 0},
		"aws-p5-48xl":        {2, 8, 0, 0, 40, 0},
		"azure-ndv5":         {2, 8, 8, 8, 24, 0},
		"azure-ncv4":         {4, 0, 4, 1, 4, 4},
		"amd-4p4h":           {1, 6, 16, 16, 38, 48},
		"amd-8p-90a":         {1, 1, 8, 1, 10, 24},
		"dump-8gpu-nvswitch": {2, 0, 8, 13, 11, 8},
	} {
		h, err := ReadHost(published(t, "topologies/"+name+".xml"))
		if err != nil {
			t.Fatal(err)
		}
		got := counts{nodes: len(h.Nodes), accelerators: len(h.Accelerators), nics: len(h.NICs), pci: len(h.PCI)}
		parents := map[string]bool{"": true}
		for _, p := range h.PCI {
			parents[p.Parent] = true
		}
		got.switches = len(parents) - 1
		for _, a := range h.Accelerators {
			got.wires += len(a.Wires)
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestPublishedPaths(t *testing.T) {
	for name, want := range map[string]string{
		"aws-p4d-24xl":       "LOC PIX PHB PHB SYS SYS SYS SYS",
		"azure-ndv5":         "LOC PHB PHB PHB SYS SYS SYS SYS",
		"azure-ncv4":         "LOC SYS SYS SYS",
		"amd-8p-90a":         "LOC XGMI XGMI NVB NVB NVB XGMI NVB",
		"dump-8gpu-nvswitch": "LOC NVL NVL NVL NVL NVL NVL NVL",
	} {
		h, err := ReadHost(published(t, "topologies/"+name+".xml"))
		if err != nil {
			t.Fatal(err)
		}
		var routes []string
		for _, a := range h.Accelerators {
			routes = append(routes, string(h.Path(Place{BusID: h.Accelerators[0].BusID}, Place{BusID: a.BusID}).Route))
		}
		if got := strings.Join(routes, " "); got != want {
			t.Errorf("%s: the first GPU's routes are %s, want %s", name, got, want)
		}
	}
}

func TestPublishedRankTables(t *testing.T) {
	type summary struct {
		servers, ranks int
		last           Rank
	}
	for name, want := range map[string]summary{
		"v1.0-1x8-loopback":             {1, 8, Rank{Server: "127.0.0.1", Address: "127.0.0.1", Device: 7}},
		"v1.0-1x4-device-port":          {1, 4, Rank{Server: "node_0", Device: 3}},
		"v1.0-1x1-device7":              {1, 1, Rank{Device: 7}},
		"v1.0-2x8":                      {2, 16, Rank{Server: "10.136.181.173", Address: "10.136.181.173", Device: 7}},
		"v1.0-2x8-cross-cluster-masked": {2, 16, Rank{Server: "server_1_10.*.*.*", Device: 7}},
		"legacy-lab-16":                 {2, 16, Rank{Server: "10.155.111.176", Address: "10.155.111.176", Device: 7}},
		"legacy-pods-8x8":               {8, 64, Rank{Device: 7}},
	} {
		table, err := ReadRankTable(t.Context(), published(t, "ranktables/"+name+".json"))
		if err != nil {
			t.Fatal(err)
		}
		servers := map[string]bool{}
		for _, rank := range table.Ranks {
			servers[rank.Server] = true
		}
		got := summary{len(servers), len(table.Ranks), table.Ranks[len(table.Ranks)-1]}
		if want.last.Server == "" { // only its device is on record
			got.last = Rank{Device: got.last.Device}
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	_, err := ReadRankTable(t.Context(), published(t, "ranktables/invalid-stray-brace.json"))
	if err == nil || !strings.Contains(err.Error(), "invalid-stray-brace.json:33: ") {
		t.Errorf("got %v, want an error on line 33", err)
	}
}
