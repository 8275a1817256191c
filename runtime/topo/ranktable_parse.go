package topo

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/topo/internal/document"
)

// These are HCCL's limits on the length of a name, in bytes.
const (
	maxServerID   = 64
	maxInstanceID = 1024
)

// tableParser gathers the ranks of a table in the order of the file.
type tableParser struct {
	document.Reader
	entries []entry
	servers map[string]bool
}

type entry struct {
	Rank
	number, line int
	addresses    []netip.Addr // of its server, best first
}

func parseRankTable(text string) (*RankTable, error) {
	top, err := document.JSON(text)
	if err != nil {
		return nil, err
	}
	p := tableParser{servers: map[string]bool{}}
	switch strings.ToLower(p.Text(top, "status")) {
	case "initializing":
		return nil, errInitializing
	case "completed", "":
	default:
		p.Refuse(top, "status", `"completed" or "initializing"`)
	}
	switch {
	case !slices.Contains([]string{"", "1", "1.0", "1.2", "2", "2.0"}, p.Text(top, "version")):
		p.Refuse(top, "version", "1.0, 1.2, 2.0, or none as in legacy tables")
	case strings.HasPrefix(p.Text(top, "version"), "2"):
		p.rankList(top)
	case p.Text(top, "server_list") != "":
		p.serverList(top)
	case p.Text(top, "group_list") != "":
		p.groupList(top)
	case p.Text(top, "prefill_device_list") != "":
		p.Fail(top.Line, "this table has prefill_device_list, an inference stack's own form; want one with server_list")
	default:
		p.Fail(top.Line, "not a rank table: it has neither server_list nor group_list")
	}
	if len(p.entries) == 0 {
		p.Fail(top.Line, "the table lists no device")
	}
	table := p.table(p.superPods(top))
	if p.Err() != nil {
		return nil, p.Err()
	}
	return table, nil
}

// serverList reads versions 1.0 and 1.2.
func (p *tableParser) serverList(top *document.Element) {
	servers := top.All("server_list")
	for i, server := range servers {
		host := p.server(server)
		p.Claim(fmt.Sprintf("server_id %q", host.Server), server.Line, fmt.Sprintf("server_list[%d]", i))
		for _, device := range server.All("device") {
			p.add(host, device, p.number(device, "rank_id"))
		}
	}
	p.checkCount(top, "server_count", "server_list", len(servers))
}

// rankList reads version 2.0, which lists ranks instead of servers. It has only the accelerators' addresses, so
// no rank gets a host address.
func (p *tableParser) rankList(top *document.Element) {
	if p.Text(top, "rank_list") == "" {
		p.Refuse(top, "rank_list", "a list of ranks in version 2.0")
	}
	ranks := top.All("rank_list")
	for _, rank := range ranks {
		var host entry
		host.Server = p.innermostNetwork(rank)
		p.add(host, rank, p.number(rank, "rank_id"))
	}
	p.checkCount(top, "rank_count", "rank_list", len(ranks))
}

// innermostNetwork returns the id of a rank's network at layer 0, which joins the devices of one server.
func (p *tableParser) innermostNetwork(rank *document.Element) string {
	for _, level := range rank.All("level_list") {
		if p.number(level, "net_layer") == 0 {
			return p.id(level, "net_instance_id", maxInstanceID)
		}
	}
	p.Fail(rank.Line, "level_list has no entry with net_layer 0, which names the rank's server")
	return ""
}

// groupList reads the two legacy forms. In one, each instance is a rank and has a rank_id. In the other, each
// instance is a pod, and the ranks follow the order of the file.
func (p *tableParser) groupList(top *document.Element) {
	for _, group := range top.All("group_list") {
		instances := group.All("instance_list")
		for _, instance := range instances {
			host := p.server(instance)
			numbered := p.Text(instance, "rank_id") != ""
			rank := len(p.entries)
			if numbered {
				rank = p.number(instance, "rank_id")
			}
			for _, device := range instance.All("devices") {
				p.add(host, device, p.Int(device, "rank_id", 0, math.MaxInt32, rank))
				if !numbered {
					rank++
				}
			}
		}
		p.checkCount(group, "instance_count", "instance_list", len(instances))
	}
}

func (p *tableParser) checkCount(e *document.Element, count, list string, length int) {
	if p.Int(e, count, 0, math.MaxInt32, length) != length {
		p.Refuse(e, count, fmt.Sprintf("%d, the length of %s", length, list))
	}
}

// number reads a required field that holds a whole number.
func (p *tableParser) number(e *document.Element, name string) int {
	n := p.Int(e, name, 0, math.MaxInt32, -1)
	if n < 0 {
		p.Refuse(e, name, "a whole number")
	}
	return n
}

func (p *tableParser) id(e *document.Element, name string, longest int) string {
	id := p.Text(e, name)
	if id == "" || len(id) > longest || len(e.All(name)) > 0 || id == "[...]" {
		p.Refuse(e, name, fmt.Sprintf("a name of 1 to %d bytes", longest))
		return ""
	}
	return id
}

// server returns what the ranks of a server or an instance have in common.
func (p *tableParser) server(e *document.Element) (host entry) {
	host.Server = p.id(e, "server_id", maxServerID)
	p.servers[host.Server] = true
	for _, name := range []string{"host_ip", "container_ip", "host_nic_ip", "server_ip", "server_id"} {
		if address, err := netip.ParseAddr(p.Text(e, name)); err == nil {
			host.addresses = append(host.addresses, address.Unmap())
		}
	}
	return host
}

func (p *tableParser) add(e entry, device *document.Element, rank int) {
	e.number, e.line = rank, device.Line
	e.Device = p.number(device, "device_id")
	e.Port = p.Int(device, "host_port", 0, math.MaxUint16, 0)
	if p.Err() != nil {
		return
	}
	where := fmt.Sprintf("device %d of server %q", e.Device, e.Server)
	who := fmt.Sprint("rank ", rank)
	p.Claim(who, e.line, where)
	p.Claim(where, e.line, who)
	p.entries = append(p.entries, e)
}

// superPods returns the super pod of each server that is in one.
func (p *tableParser) superPods(top *document.Element) map[string]string {
	pods := map[string]string{}
	for _, pod := range top.All("super_pod_list") {
		id := p.id(pod, "super_pod_id", maxServerID)
		for _, server := range pod.All("server_list") {
			name := p.id(server, "server_id", maxServerID)
			if !p.servers[name] {
				p.Refuse(server, "server_id", "one from the table's server_list")
			}
			p.Claim(fmt.Sprintf("server %q", name), server.Line, fmt.Sprintf("super pod %q", id))
			pods[name] = id
		}
	}
	return pods
}

// table orders the entries by rank. No rank is claimed twice, so none is missing if all are in range.
func (p *tableParser) table(superPods map[string]string) *RankTable {
	ranks := make([]Rank, len(p.entries))
	for _, e := range p.entries {
		e.SuperPod = superPods[e.Server]
		for _, address := range e.addresses {
			if address.IsGlobalUnicast() || address.IsLoopback() && len(p.servers) == 1 {
				e.Address = address.String()
				break
			}
		}
		if e.number < len(ranks) {
			ranks[e.number] = e.Rank
		}
	}
	if i := slices.IndexFunc(p.entries, func(e entry) bool { return e.number >= len(ranks) }); i >= 0 {
		e, missing := p.entries[i], slices.Index(ranks, Rank{})
		p.Fail(e.line, "rank %d is out of range: the table has %d devices, and none has rank %d", e.number, len(ranks), missing)
	}
	return &RankTable{ranks}
}
