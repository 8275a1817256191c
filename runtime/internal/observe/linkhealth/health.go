// Package linkhealth warns when a network link or an interface performs far below its own history.
package linkhealth

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

// SocketStats is what the kernel says of one socket. All fields but Delivery and RoundTrip are totals since it was opened.
type SocketStats struct {
	Socket any // identifies the socket from one sample to the next
	Peer   int

	Sent, Received        uint64 // bytes; only those acknowledged count as sent
	Segments, Retransmits uint32
	// Busy is the time for which the socket had data in flight while the peer had room for more.
	Busy time.Duration
	// Delivery is the kernel's estimate of the socket's rate, in bytes per second.
	Delivery  float64
	RoundTrip time.Duration
}

// addChange adds what one socket has done between two samples to s, which sums up a link's sockets.
func (s *SocketStats) addChange(before, after SocketStats) {
	s.Sent += after.Sent - before.Sent
	s.Received += after.Received - before.Received
	s.Segments += after.Segments - before.Segments
	s.Retransmits += after.Retransmits - before.Retransmits
	if after.Segments == before.Segments {
		return // The estimates of an idle socket are stale.
	}
	s.Busy = max(s.Busy, after.Busy-before.Busy)
	s.Delivery += after.Delivery
	s.RoundTrip = max(s.RoundTrip, after.RoundTrip)
}

// These thresholds define a poor sample.
const (
	slowdown       = 4  // the factor by which a rate must fall, or a share of lost packets rise
	delayRise      = 10 // the factor by which a round trip must rise
	minLoss        = 0.05
	minLostPackets = 10 // in one sample
)

var (
	// minSampleBytes is the least that a link must send in a sample for its rate to be meaningful.
	minSampleBytes = uint64(tuning.LinkSampleBytes.Value())
	minDelayRise   = tuning.LinkDelay.Duration()
	// minSamples is how many good samples make a history, and how many poor ones in a row make a warning.
	minSamples = int(tuning.LinkSamples.Value())
)

// history is the past of one metric.
type history struct {
	usual   float64 // a moving average of the good samples
	good    int     // the number of good samples
	poor    int     // the number of poor samples since the last good one
	warning string  // set once those have caused a warning
}

// known reports whether there are enough samples to compare with.
func (h *history) known() bool { return h.good >= minSamples }

func (h *history) addGood(value float64) {
	const window = 8
	h.good++
	h.poor = 0
	h.warning = ""
	h.usual += (value - h.usual) / float64(min(h.good, window))
}

// addPoor reports whether a warning is due. No second one is, until there has been a good sample.
func (h *history) addPoor() bool {
	h.poor++
	return h.poor >= minSamples && h.warning == ""
}

// isHighLoss reports whether a share of lost packets is far above the usual one.
func (h *history) isHighLoss(share float64) bool {
	return h.known() && share > max(minLoss, slowdown*h.usual)
}

// link is all the sockets to one peer. Each of its check methods takes what the link has
// done since the last sample, and returns the end of a warning, or "" if none is due.
type link struct {
	status.Link
	rate, delay, loss history
}

// checkRate also takes the rate at which the rank has sent on all its links.
func (l *link) checkRate(change SocketStats, elapsed time.Duration, totalRate float64) string {
	rate := float64(change.Sent) / max(change.Busy, time.Millisecond).Seconds()
	slowRate := l.rate.usual / slowdown
	belowUsual := l.rate.known() && rate < slowRate
	// A link is not slow if it is mostly idle, carries small messages, or shares its NIC with the rank's other links.
	saturated := change.Busy >= elapsed/2 && change.Delivery < slowRate && totalRate < slowRate
	switch {
	case belowUsual && saturated:
		l.Rate = rate
		if l.rate.addPoor() {
			return fmt.Sprintf("has slowed to %s, from its usual %s: look for congestion, a rate limit or a bad cable", speed(8*rate), speed(8*l.rate.usual))
		}
	case !belowUsual && change.Sent >= minSampleBytes:
		l.rate.addGood(rate)
		l.Rate = rate
		l.Usual = l.rate.usual
	default:
		l.rate.poor = 0
	}
	return ""
}

// checkDelay must follow checkRate.
func (l *link) checkDelay(change SocketStats) string {
	l.RoundTrip = change.RoundTrip
	usual := time.Duration(l.delay.usual)
	if !l.delay.known() || l.RoundTrip < max(delayRise*usual, usual+minDelayRise) {
		l.delay.addGood(float64(l.RoundTrip))
		return ""
	}
	if change.Sent >= minSampleBytes || l.rate.poor > 0 {
		return "" // A full link's own queue lengthens its round trip.
	}
	if !l.delay.addPoor() {
		return ""
	}
	return fmt.Sprintf("has a round trip of %v, up from its usual %v: look for congestion or a changed route", l.RoundTrip.Round(time.Millisecond), usual.Round(time.Microsecond))
}

func (l *link) checkLoss(change SocketStats) string {
	loss := float64(change.Retransmits) / float64(change.Segments)
	if !l.loss.isHighLoss(loss) {
		l.loss.addGood(loss)
		return ""
	}
	if change.Retransmits < minLostPackets {
		return ""
	}
	if !l.loss.addPoor() {
		return ""
	}
	return fmt.Sprintf("sends %.0f%% of its packets again, up from its usual %.1f%%: check cables, ports and MTUs", 100*loss, 100*l.loss.usual)
}

func speed(bitsPerSecond float64) string {
	if bitsPerSecond >= 1e9 {
		return fmt.Sprintf("%.1f Gb/s", bitsPerSecond/1e9)
	}
	return fmt.Sprintf("%.1f Mb/s", bitsPerSecond/1e6)
}

// Tracker follows the links and the interface of one rank. One goroutine gives it all its samples.
type Tracker struct {
	Rank  int
	Hosts []string // by rank
	Warn  func(string)

	sockets map[any]SocketStats // the last sample
	nic     NICStats            // the last sample
	drops   history

	mu    sync.Mutex    // guards links
	links map[int]*link // by peer
}

// SampleSockets takes the statistics of all open sockets, and the time since the last sample.
func (t *Tracker) SampleSockets(stats []SocketStats, elapsed time.Duration) {
	changes := map[int]SocketStats{} // by peer
	sockets := map[any]SocketStats{}
	var sent uint64
	for _, s := range stats {
		before := t.sockets[s.Socket]
		change := changes[s.Peer]
		change.addChange(before, s)
		changes[s.Peer] = change
		sockets[s.Socket] = s
		sent += s.Sent - before.Sent
	}
	t.sockets = sockets
	totalRate := float64(sent) / elapsed.Seconds()
	for peer, change := range changes {
		for _, text := range t.updateLink(peer, change, elapsed, totalRate) {
			t.Warn(text)
		}
	}
}

// updateLink adds a sample to the link to a peer, and returns the warnings that are due.
func (t *Tracker) updateLink(peer int, change SocketStats, elapsed time.Duration, totalRate float64) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links == nil {
		t.links = map[int]*link{}
	}
	l := t.links[peer]
	if l == nil {
		l = &link{Link: status.Link{Peer: peer}}
		t.links[peer] = l
	}
	l.Sent += change.Sent
	l.Received += change.Received
	l.Retransmits += uint64(change.Retransmits)
	if change.Segments == 0 {
		return nil
	}

	var warnings []string
	note := func(metric *history, problem string) {
		if problem != "" {
			metric.warning = fmt.Sprintf("the link from rank %d (on %s) to rank %d (on %s) %s", t.Rank, t.Hosts[t.Rank], peer, t.Hosts[peer], problem)
			warnings = append(warnings, metric.warning)
		}
	}
	note(&l.rate, l.checkRate(change, elapsed, totalRate))
	note(&l.delay, l.checkDelay(change))
	note(&l.loss, l.checkLoss(change))
	return warnings
}

// Links returns the links in the order of their peers. It is safe from any goroutine.
func (t *Tracker) Links() []status.Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	var links []status.Link
	for _, peer := range slices.Sorted(maps.Keys(t.links)) {
		l := t.links[peer]
		public := l.Link
		public.Trouble = cmp.Or(l.rate.warning, l.delay.warning, l.loss.warning)
		links = append(links, public)
	}
	return links
}
