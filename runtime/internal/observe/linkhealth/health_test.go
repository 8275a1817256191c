package linkhealth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// fakeSocket feeds a Tracker the statistics of one socket, a second apart.
type fakeSocket struct {
	Tracker
	total    SocketStats
	warnings []string
}

func newFakeSocket() *fakeSocket {
	w := &fakeSocket{total: SocketStats{Socket: "only", Peer: 1}}
	w.Hosts = []string{"here", "there"}
	w.Warn = func(text string) { w.warnings = append(w.warnings, text) }
	return w
}

// run takes one sample for each of so many seconds, with the same change in each.
func (w *fakeSocket) run(seconds int, change SocketStats) {
	for range seconds {
		t := &w.total
		t.Sent += change.Sent
		t.Segments += change.Segments
		t.Retransmits += change.Retransmits
		t.Busy += change.Busy
		t.Delivery, t.RoundTrip = change.Delivery, change.RoundTrip
		w.SampleSockets([]SocketStats{*t}, time.Second)
	}
}

var fast = SocketStats{Sent: 125e6, Segments: 90_000, Busy: time.Second, Delivery: 125e6, RoundTrip: time.Millisecond}

func TestLinksAreComparedWithTheirHistory(t *testing.T) {
	for name, c := range map[string]struct {
		then SocketStats
		want string
	}{
		"steady":         {fast, ""},
		"idle":           {SocketStats{}, ""},
		"small messages": {SocketStats{Sent: 1e4, Segments: 100, Busy: time.Second / 10, Delivery: 1e5, RoundTrip: time.Millisecond}, ""},
		"half as fast":   {SocketStats{Sent: 60e6, Segments: 40_000, Busy: time.Second, Delivery: 60e6, RoundTrip: time.Millisecond}, ""},
		"throttled":      {SocketStats{Sent: 2.5e6, Segments: 2000, Busy: time.Second, Delivery: 2.5e6, RoundTrip: time.Second}, "has slowed to 20.0 Mb/s, from its usual 1.0 Gb/s"},
		"delayed":        {SocketStats{Sent: 1e4, Segments: 10, Busy: time.Second / 10, RoundTrip: 300 * time.Millisecond}, "has a round trip of 300ms, up from its usual 1ms"},
		"lossy":          {SocketStats{Sent: 100e6, Segments: 1000, Retransmits: 200, Busy: time.Second, Delivery: 100e6}, "sends 20% of its packets again"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFakeSocket()
			w.run(5, fast)
			w.run(2, c.then)
			w.run(1, fast)
			if len(w.warnings) > 0 {
				t.Errorf("two poor samples gave %q", w.warnings)
			}
			w.run(10, c.then)
			got := strings.Join(w.warnings, "\n")
			if c.want == "" && got != "" || c.want != "" && (len(w.warnings) != 1 || !strings.Contains(got, "the link from rank 0 (on here) to rank 1 (on there) "+c.want)) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if link := w.Links()[0]; link.Trouble != got || link.Sent != w.total.Sent {
				t.Errorf("the link is %+v", link)
			}
			w.run(1, fast)
			if w.Links()[0].Trouble != "" {
				t.Error("the warning outlasts the problem")
			}
		})
	}
}

func TestNICsAreComparedWithTheirHistory(t *testing.T) {
	w, nic := newFakeSocket(), NICStats{Speed: 10e9}
	run := func(seconds int, dropped uint64) {
		for range seconds {
			nic.Packets += 1000 - dropped
			nic.Dropped += dropped
			w.SampleNIC("eth0", nic)
		}
	}
	run(5, 1)
	run(5, 250)
	nic.Speed = 0
	run(1, 0)
	nic.Speed = 1e9
	run(5, 0)
	if len(w.warnings) != 2 || !strings.Contains(w.warnings[0], "interface eth0 of rank 0 (on here) drops 25%") || !strings.Contains(w.warnings[1], "now runs at 1.0 Gb/s, down from 10.0 Gb/s") {
		t.Errorf("got %q", w.warnings)
	}
}

func TestReadNIC(t *testing.T) {
	root := t.TempDir()
	for file, text := range map[string]string{"eth0/speed": "25000", "eth0/statistics/rx_packets": "5", "eth0/statistics/tx_packets": "7", "eth0/statistics/rx_errors": "2", "down0/speed": "-1"} {
		path := filepath.Join(root, "sys/class/net", file)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if up, down := ReadNIC(root, "eth0"), ReadNIC(root, "down0"); up != (NICStats{25e9, 12, 2}) || down != (NICStats{}) {
		t.Errorf("got %+v and %+v", up, down)
	}
}
