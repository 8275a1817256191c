package linkhealth

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// NICStats is what the kernel says of an interface. What it does not say is 0.
type NICStats struct {
	Speed            int64  // in bits per second
	Packets, Dropped uint64 // both ways; errors count as dropped
}

// ReadNIC reads an interface of the machine whose files are under root.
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
