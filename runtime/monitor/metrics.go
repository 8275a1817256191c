package monitor

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/goccl/goccl/runtime/status"
)

// ServeHTTP calls Look and answers with the jobs' metrics for Prometheus, whatever the request's path.
// It does no authentication. Each scrape polls all ranks, so one exporter serves a whole job.
//
// Every metric has the label job_id, and these others:
//
//	goccl_findings (without slow ranks)
//	goccl_rank_up                            rank
//	goccl_rank_info                          rank, program, host, state
//	goccl_rank_behind_calls                  rank
//	goccl_rank_heartbeat_age_seconds         rank
//	goccl_call_duration_seconds (histogram)  rank, collective
//	goccl_call_wait_seconds_total            rank, collective
//	goccl_call_bytes_total                   rank, collective
//	goccl_call_failures_total                rank, collective
//	goccl_link_sent_bytes_total              rank, peer
//	goccl_link_received_bytes_total          rank, peer
//	goccl_link_retransmits_total             rank, peer
//	goccl_link_round_trip_seconds            rank, peer
//	goccl_link_trouble                       rank, peer
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	jobs, err := m.Look(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	serveMetrics(w, r, jobs)
}

func serveMetrics(w http.ResponseWriter, r *http.Request, jobs []Job) {
	registry := prometheus.NewRegistry()
	if err := registry.Register(collector(jobs)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// One rank's malformed report must not hide the metrics of the others.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

// collector turns the result of one Look into metrics.
type collector []Job

// Describe sends nothing, which makes this an unchecked collector: the series differ between scrapes.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (jobs collector) Collect(out chan<- prometheus.Metric) {
	for _, job := range jobs {
		// The label is job_id, because Prometheus reserves "job".
		ofJob := series{out: out}.with("job_id", job.ID)
		// Users alert on this gauge to learn of a stuck job, and one with a slow rank is not stuck.
		faults := slices.DeleteFunc(slices.Clone(job.Findings), func(f Finding) bool { return f.Kind == KindSlow })
		ofJob.gauge("findings", "Number of things that are wrong with the job.", float64(len(faults)))
		for _, r := range job.Ranks {
			collectRank(ofJob.with("rank", strconv.Itoa(r.Rank)), job.Name, r)
		}
	}
}

func collectRank(ofRank series, program string, r Rank) {
	ofRank.gauge("rank_up", "Whether the rank answers.", oneIf(r.Report != nil))
	info := ofRank.with("program", program).with("host", r.Host).with("state", string(r.State))
	info.gauge("rank_info", "The rank's program, host and state.", 1)
	if r.HeartbeatAge >= 0 {
		ofRank.gauge("rank_heartbeat_age_seconds", "Time since any rank last received a heartbeat from the rank.", r.HeartbeatAge.Seconds())
	}
	if r.Report == nil {
		return
	}
	ofRank.gauge("rank_behind_calls", "Collectives that the rank has yet to enter to reach ranks that wait for it.", float64(r.Behind))
	for _, c := range r.Report.Counters {
		ofCalls := ofRank.with("collective", c.Collective)
		ofCalls.histogram("call_duration_seconds", "Time in calls that have ended.", c)
		ofCalls.counter("call_wait_seconds_total", "Time that ended calls waited for other ranks.", c.Waited.Seconds())
		ofCalls.counter("call_bytes_total", "Bytes in the larger buffer of each ended call.", float64(c.Bytes))
		ofCalls.counter("call_failures_total", "Calls that have failed.", float64(c.Failed))
	}
	for _, l := range r.Report.Links {
		ofLink := ofRank.with("peer", strconv.Itoa(l.Peer))
		ofLink.counter("link_sent_bytes_total", "Bytes that the peer has acknowledged.", float64(l.Sent))
		ofLink.counter("link_received_bytes_total", "Bytes received from the peer.", float64(l.Received))
		ofLink.counter("link_retransmits_total", "Packets retransmitted to the peer.", float64(l.Retransmits))
		ofLink.gauge("link_round_trip_seconds", "The kernel's last estimate of the round-trip time.", l.RoundTrip.Seconds())
		ofLink.gauge("link_trouble", "Whether the link has an active warning.", oneIf(l.Trouble != ""))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// series sends metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with adds a label. Its value comes from a rank, and the Must functions below panic on invalid UTF-8.
func (s series) with(name, value string) series {
	labels := prometheus.Labels{name: strings.ToValidUTF8(value, "?")}
	maps.Copy(labels, s.labels)
	return series{s.out, labels}
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("goccl_"+name, help, nil, s.labels)
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value)
}

func (s series) counter(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, value)
}

// histogram gives every series the same bounds, a factor of 4 apart, so that series can be summed.
func (s series) histogram(name, help string, c status.Counter) {
	callsBelow := func(bound time.Duration) (calls uint64) {
		for _, bucket := range c.Latency {
			if bucket.Below <= bound {
				calls += bucket.Calls
			}
		}
		return calls
	}
	buckets := map[float64]uint64{}
	for bound := status.FirstBucket; bound < status.LastBucket; bound *= 4 {
		buckets[bound.Seconds()] = callsBelow(bound)
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), callsBelow(status.LastBucket), c.Time.Seconds(), buckets)
}
