package monitor

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/goccl/goccl/runtime/status"
)

// ServeHTTP looks, and answers in Prometheus's text format, whatever the path.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	jobs, err := m.Look(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(metrics(jobs)) // the scraper has gone
}

// family is the samples of one metric, which the format wants together.
type family struct {
	name, kind, help string
	samples          bytes.Buffer
}

func (f *family) add(labels string, value float64) { f.addPart("", labels, value) }

func (f *family) addPart(suffix, labels string, value float64) {
	fmt.Fprintf(&f.samples, "%s%s{%s} %s\n", f.name, suffix, labels, number(value))
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label(name string, value any) string {
	return name + `="` + escapes.Replace(strings.ToValidUTF8(fmt.Sprint(value), "?")) + `"`
}

func one(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func metrics(jobs []Job) []byte {
	var all []*family
	declare := func(name, kind, help string) *family {
		all = append(all, &family{name: "goccl_" + name, kind: kind, help: help})
		return all[len(all)-1]
	}
	var (
		findings    = declare("findings", "gauge", "Things that are wrong with the job.")
		up          = declare("rank_up", "gauge", "Whether the rank answers.")
		info        = declare("rank_info", "gauge", "The rank's program, host and state.")
		behind      = declare("rank_behind_calls", "gauge", "Collectives that the rank has yet to enter to reach ranks that wait for it.")
		heartbeat   = declare("rank_heartbeat_age_seconds", "gauge", "Time since any rank last heard it.")
		latency     = declare("call_duration_seconds", "histogram", "Time in calls that have ended.")
		waited      = declare("call_wait_seconds_total", "counter", "Time that they waited for other ranks.")
		size        = declare("call_bytes_total", "counter", "Bytes in their larger buffers.")
		failed      = declare("call_failures_total", "counter", "Calls that have failed.")
		sent        = declare("link_sent_bytes_total", "counter", "Bytes that a peer has acknowledged.")
		received    = declare("link_received_bytes_total", "counter", "Bytes from a peer.")
		retransmits = declare("link_retransmits_total", "counter", "Packets sent to a peer again.")
		roundTrip   = declare("link_round_trip_seconds", "gauge", "The kernel's last estimate.")
		trouble     = declare("link_trouble", "gauge", "Whether a warning stands against the link.")
	)
	for _, job := range jobs {
		// Prometheus keeps the label "job" for itself.
		id := label("job_id", job.ID)
		findings.add(id, float64(len(job.Findings)))
		for _, r := range job.Ranks {
			rank := id + "," + label("rank", r.Rank)
			up.add(rank, one(r.Report != nil))
			info.add(strings.Join([]string{rank, label("program", job.Name), label("host", r.Host), label("state", r.State)}, ","), 1)
			if r.HeartbeatAge >= 0 {
				heartbeat.add(rank, r.HeartbeatAge.Seconds())
			}
			if r.Report == nil {
				continue
			}
			behind.add(rank, float64(r.Behind))
			for _, c := range r.Report.Counters {
				labels := rank + "," + label("collective", c.Collective)
				latency.addHistogram(labels, c)
				waited.add(labels, c.Waited.Seconds())
				size.add(labels, float64(c.Bytes))
				failed.add(labels, float64(c.Failed))
			}
			for _, l := range r.Report.Links {
				labels := rank + "," + label("peer", l.Peer)
				sent.add(labels, float64(l.Sent))
				received.add(labels, float64(l.Received))
				retransmits.add(labels, float64(l.Retransmits))
				roundTrip.add(labels, l.RoundTrip.Seconds())
				trouble.add(labels, one(l.Trouble != ""))
			}
		}
	}
	var text []byte
	for _, f := range all {
		text = append(fmt.Appendf(text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.name, f.help, f.kind), f.samples.Bytes()...)
	}
	return text
}

// addHistogram gives every series the same bounds, a factor of 4 apart, so that they can be summed.
func (f *family) addHistogram(labels string, c status.Counter) {
	calls, rest := uint64(0), c.Latency
	for bound := status.FirstBucket; bound < status.LastBucket; bound *= 4 {
		for ; len(rest) > 0 && rest[0].Below <= bound; rest = rest[1:] {
			calls += rest[0].Calls
		}
		f.addPart("_bucket", labels+","+label("le", number(bound.Seconds())), float64(calls))
	}
	for _, b := range rest {
		calls += b.Calls
	}
	f.addPart("_bucket", labels+","+label("le", "+Inf"), float64(calls))
	f.addPart("_sum", labels, c.Time.Seconds())
	f.addPart("_count", labels, float64(calls))
}
