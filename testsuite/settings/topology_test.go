//go:build linux

package settings

import (
	"slices"
	"testing"

	"github.com/goccl/goccl/runtime/topo"
)

// tableVersion2 has ranks 0 and 2 on one server. Its addresses are those of the accelerators.
const tableVersion2 = `{"status": "completed", "version": "2.0", "rank_count": 3, "rank_list": [
  {"rank_id": 2, "local_id": 1, "device_id": 5, "device_port": 16000, "level_list": [
    {"net_layer": 0, "net_instance_id": "left", "net_type": "TOPO_FILE_DESC", "rank_addr_list": [{"addr_type": "IPV4", "addr": "192.0.2.1", "ports": ["1/0"]}]},
    {"net_layer": 1, "net_instance_id": "room", "net_type": "CLOS", "rank_addr_list": []}]},
  {"rank_id": 0, "local_id": 0, "device_id": 4, "level_list": [{"net_layer": 0, "net_instance_id": "left"}]},
  {"rank_id": 1, "local_id": 0, "device_id": 4, "level_list": [
    {"net_layer": 1, "net_instance_id": "room"}, {"net_layer": 0, "net_instance_id": "right"}]}]}
`

func TestRankTableVersion2(t *testing.T) {
	file := writeFile(t, "hccl.json", tableVersion2)
	table, err := topo.ReadRankTable(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	want := []topo.Rank{{Server: "left", Device: 4}, {Server: "right", Device: 4}, {Server: "left", Device: 5}}
	if !slices.Equal(table.Ranks, want) {
		t.Errorf("got %+v, want %+v", table.Ranks, want)
	}
	env := "RANK_ID=# RANK_TABLE_FILE=" + file + " GOCCL_COMM_ID=" + freeAddress(t)
	wantOneJob(t, startEach(t, 3, env, rankCommand(t)...))
}

func TestTopologyThatRepeatsASwitch(t *testing.T) {
	host, err := topo.ReadHost(writeFile(t, "topology.xml", `<system version="2">
  <cpu numaid="0">
    <pci busid="0000:10:00.0" class="0x060400"><pci busid="0000:11:00.0" class="0x038000"><gpu dev="0"/></pci></pci>
    <pci busid="0000:10:00.0" class="0x060400"><pci busid="0000:12:00.0" class="0x038000"><gpu dev="1"/></pci></pci>
  </cpu>
</system>
`))
	if err != nil {
		t.Fatal(err)
	}
	route := host.Path(topo.Place{BusID: "0000:11:00.0"}, topo.Place{BusID: "0000:12:00.0"}).Route
	if len(host.PCI) != 3 || len(host.Accelerators) != 2 || route != "PIX" {
		t.Errorf("got %+v with the route %v, want two accelerators under one switch", host, route)
	}
}
