package linkhealth

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// NICStats is what the kernel says of an interface. A field that it does not report is 0.
type NICStats struct {
	Speed            int64  // in bits per second
	Packets, Dropped uint64 // totals in both directions; errors count as dropped
}

// ReadNIC reads an interface's statistics from the sysfs under root.
func ReadNIC(root, name string) (nic NICStats) {
	sum := func(files ...string) (total uint64) {
		for _, file := range files {
			text, _ := os.ReadFile(filepath.Join(root, "sys/class/net", name, file))
			n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
			total += n
		}
		return total
	}
	return NICStats{
		Speed:   int64(sum("speed")) * 1e6,
		Packets: sum("statistics/rx_packets", "statistics/tx_packets"),
		Dropped: sum("statistics/rx_dropped", "statistics/tx_dropped", "statistics/rx_errors", "statistics/tx_errors", "statistics/rx_missed_errors"),
	}
}

// SampleNIC takes the statistics of the interface whose address the rank gives to its peers.
func (t *Tracker) SampleNIC(name string, now NICStats) {
	last := t.nic
	t.nic = now
	countersReset := now.Packets < last.Packets || now.Dropped < last.Dropped
	if last == (NICStats{}) || countersReset {
		return
	}
	where := fmt.Sprintf("interface %s of rank %d (on %s)", name, t.Rank, t.Hosts[t.Rank])
	if now.Speed <= 0 {
		t.nic.Speed = last.Speed // The interface may be down for a moment, and come back slower.
	} else if now.Speed < last.Speed {
		t.Warn(fmt.Sprintf("%s now runs at %s, down from %s: check its cable and its port", where, speed(float64(now.Speed)), speed(float64(last.Speed))))
	}

	dropped := now.Dropped - last.Dropped
	share := float64(dropped) / float64(max(now.Packets-last.Packets+dropped, 1))
	if dropped < minLostPackets || !t.drops.isHighLoss(share) {
		t.drops.addGood(share)
		return
	}
	if t.drops.addPoor() {
		t.drops.warning = fmt.Sprintf("%s drops %.0f%% of its packets, up from its usual %.1f%%: check its cable, its MTU and its ring sizes", where, 100*share, 100*t.drops.usual)
		t.Warn(t.drops.warning)
	}
}
