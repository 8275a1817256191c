// Package linkhealth warns when a network link or an interface performs far below its own history.
package linkhealth

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

// SocketStats is what the kernel says of one socket. All but the last two fields only grow.
type SocketStats struct {
	Socket any // tells it from others
	Peer   int

	Sent, Received        uint64 // bytes; only those acknowledged count as sent
	Segments, Retransmits uint32
	// Busy is the time for which it had data out, and the peer had room for more.
	Busy      time.Duration
	Delivery  float64 // the kernel's estimate of its bytes per second
	RoundTrip time.Duration
}

// What counts as well below a link's history.
const (
	slowdown     = 4
	delayRise    = 10
	leastLoss    = 0.05
	leastPackets = 10 // lost in one sample
)

var bulk, leastDelay = uint64(tuning.LinkSampleBytes.Value()), time.Duration(tuning.LinkDelay.Value())

// history is a figure's past, and how long it has been poor.
type history struct {
	usual      float64
	good, poor int // samples; poor ones in a row
	warning    string
}

// known reports whether there is enough of a past to judge by.
func (h *history) known() bool { return h.good >= int(tuning.LinkSamples.Value()) }

// learn takes a good sample.
func (h *history) learn(value float64) {
	h.good, h.poor, h.warning = h.good+1, 0, ""
	h.usual += (value - h.usual) / float64(min(h.good, 8))
}

// blame takes a poor sample, and reports whether a warning is due. That is once, until the figure has been good again.
func (h *history) blame() bool {
	h.poor++
	return h.poor >= int(tuning.LinkSamples.Value()) && h.warning == ""
}

type link struct {
	status.Link
	rate, delay, loss history
}

// Tracker watches one rank's links. One goroutine gives it samples.
type Tracker struct {
	Rank  int
	Hosts []string // by rank
	Warn  func(string)

	sockets map[any]SocketStats
	nic     NICStats
	drops   history

	mu    sync.Mutex // guards links
	links map[int]*link
}

// SampleSockets takes the readings of all open sockets, elapsed after the last.
func (h *Tracker) SampleSockets(readings []SocketStats, elapsed time.Duration) {
	changes, sockets, total := map[int]SocketStats{}, map[any]SocketStats{}, 0.0
	for _, r := range readings {
		sum, last := changes[r.Peer], h.sockets[r.Socket]
		sum.Sent, sum.Received = sum.Sent+r.Sent-last.Sent, sum.Received+r.Received-last.Received
		sum.Segments, sum.Retransmits = sum.Segments+r.Segments-last.Segments, sum.Retransmits+r.Retransmits-last.Retransmits
		if r.Segments != last.Segments {
			sum.Busy, sum.Delivery, sum.RoundTrip = max(sum.Busy, r.Busy-last.Busy), sum.Delivery+r.Delivery, max(sum.RoundTrip, r.RoundTrip)
		}
		changes[r.Peer], sockets[r.Socket], total = sum, r, total+float64(r.Sent-last.Sent)
	}
	h.sockets = sockets

	var warnings []string
	h.mu.Lock()
	if h.links == nil {
		h.links = map[int]*link{}
	}
	for peer, change := range changes {
		if h.links[peer] == nil {
			h.links[peer] = &link{Link: status.Link{Peer: peer}}
		}
		warnings = append(warnings, h.judge(h.links[peer], change, elapsed, total/elapsed.Seconds())...)
	}
	h.mu.Unlock()
	for _, text := range warnings {
		h.Warn(text)
	}
}

// judge takes what has changed on a link, and the rate at which the rank has sent on all.
func (h *Tracker) judge(l *link, change SocketStats, elapsed time.Duration, totalRate float64) (warnings []string) {
	l.Sent, l.Received, l.Retransmits = l.Sent+change.Sent, l.Received+change.Received, l.Retransmits+uint64(change.Retransmits)
	if change.Segments == 0 {
		return nil
	}
	blame := func(figure *history, format string, args ...any) {
		if figure.blame() {
			figure.warning = fmt.Sprintf("the link from rank %d (on %s) to rank %d (on %s) ", h.Rank, h.Hosts[h.Rank], l.Peer, h.Hosts[l.Peer]) + fmt.Sprintf(format, args...)
			warnings = append(warnings, figure.warning)
		}
	}

	// A link that rests, carries small messages, or shares its NIC with the rank's other links is not slow.
	rate, least := float64(change.Sent)/max(change.Busy, time.Millisecond).Seconds(), l.rate.usual/slowdown
	switch {
	case l.rate.known() && rate < least && change.Delivery < least && totalRate < least && change.Busy >= elapsed/2:
		l.Rate = rate
		blame(&l.rate, "has slowed to %s, from its usual %s: look for congestion, a rate limit or a bad cable", speed(8*rate), speed(8*l.rate.usual))
	case change.Sent >= bulk && (!l.rate.known() || rate >= least):
		l.rate.learn(rate)
		l.Rate, l.Usual = rate, l.rate.usual
	default:
		l.rate.poor = 0
	}

	// Its own queue lengthens the round trip of a link that is full.
	l.RoundTrip = change.RoundTrip
	switch usual := time.Duration(l.delay.usual); {
	case !l.delay.known() || l.RoundTrip < max(delayRise*usual, usual+leastDelay):
		l.delay.learn(float64(l.RoundTrip))
	case change.Sent < bulk && l.rate.poor == 0:
		blame(&l.delay, "has a round trip of %v, up from its usual %v: look for congestion or a changed route", l.RoundTrip.Round(time.Millisecond), usual.Round(time.Microsecond))
	}

	if loss := float64(change.Retransmits) / float64(change.Segments); l.loss.known() && change.Retransmits >= leastPackets && loss > max(leastLoss, slowdown*l.loss.usual) {
		blame(&l.loss, "sends %.0f%% of its packets again, up from its usual %.1f%%: check cables, ports and MTUs", 100*loss, 100*l.loss.usual)
	} else if !l.loss.known() || loss <= max(leastLoss, slowdown*l.loss.usual) {
		l.loss.learn(loss)
	}
	return warnings
}

func speed(bitsPerSecond float64) string {
	if bitsPerSecond >= 1e9 {
		return fmt.Sprintf("%.1f Gb/s", bitsPerSecond/1e9)
	}
	return fmt.Sprintf("%.1f Mb/s", bitsPerSecond/1e6)
}

// Links is safe from any goroutine.
func (h *Tracker) Links() (links []status.Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, peer := range slices.Sorted(maps.Keys(h.links)) {
		l := h.links[peer]
		public := l.Link
		for _, figure := range []*history{&l.loss, &l.delay, &l.rate} {
			if figure.warning != "" {
				public.Trouble = figure.warning
			}
		}
		links = append(links, public)
	}
	return links
}

// SampleNIC takes a reading of the interface that the rank offers.
func (h *Tracker) SampleNIC(name string, now NICStats) {
	last := h.nic
	if h.nic = now; last == (NICStats{}) || now.Packets < last.Packets || now.Dropped < last.Dropped {
		return
	}
	where := fmt.Sprintf("interface %s of rank %d (on %s)", name, h.Rank, h.Hosts[h.Rank])
	if now.Speed <= 0 {
		h.nic.Speed = last.Speed // it may be down for a moment, and come back slower
	} else if now.Speed < last.Speed {
		h.Warn(fmt.Sprintf("%s now runs at %s, down from %s: check its cable and its port", where, speed(float64(now.Speed)), speed(float64(last.Speed))))
	}
	dropped := now.Dropped - last.Dropped
	share := float64(dropped) / float64(max(now.Packets-last.Packets+dropped, 1))
	if !h.drops.known() || dropped < leastPackets || share <= max(leastLoss, slowdown*h.drops.usual) {
		h.drops.learn(share)
	} else if h.drops.blame() {
		h.drops.warning = fmt.Sprintf("%s drops %.0f%% of its packets, up from its usual %.1f%%: check its cable, its MTU and its ring sizes", where, 100*share, 100*h.drops.usual)
		h.Warn(h.drops.warning)
	}
}
