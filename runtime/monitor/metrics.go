package monitor

import (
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

// newDesc declares a metric. Its first label is job_id, because Prometheus reserves the label "job".
func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("goccl_"+name, help, append([]string{"job_id"}, labels...), nil)
}

var (
	jobFindings      = newDesc("findings", "Number of things that are wrong with the job.")
	rankUp           = newDesc("rank_up", "Whether the rank answers.", "rank")
	rankInfo         = newDesc("rank_info", "The rank's program, host and state.", "rank", "program", "host", "state")
	rankBehind       = newDesc("rank_behind_calls", "Collectives that the rank has yet to enter to reach ranks that wait for it.", "rank")
	rankHeartbeatAge = newDesc("rank_heartbeat_age_seconds", "Time since any rank last received a heartbeat from the rank.", "rank")
	callDuration     = newDesc("call_duration_seconds", "Time in calls that have ended.", "rank", "collective")
	callWait         = newDesc("call_wait_seconds_total", "Time that ended calls waited for other ranks.", "rank", "collective")
	callBytes        = newDesc("call_bytes_total", "Bytes in the larger buffer of each ended call.", "rank", "collective")
	callFailures     = newDesc("call_failures_total", "Calls that have failed.", "rank", "collective")
	linkSent         = newDesc("link_sent_bytes_total", "Bytes that the peer has acknowledged.", "rank", "peer")
	linkReceived     = newDesc("link_received_bytes_total", "Bytes received from the peer.", "rank", "peer")
	linkRetransmits  = newDesc("link_retransmits_total", "Packets retransmitted to the peer.", "rank", "peer")
	linkRoundTrip    = newDesc("link_round_trip_seconds", "The kernel's last estimate of the round-trip time.", "rank", "peer")
	linkTrouble      = newDesc("link_trouble", "Whether the link has an active warning.", "rank", "peer")
)

// collector turns the result of one Look into metrics.
type collector []Job

// Describe sends nothing, which makes this an unchecked collector: the series differ between scrapes.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (jobs collector) Collect(out chan<- prometheus.Metric) {
	for _, job := range jobs {
		ofJob := series{out: out}.with(job.ID)
		ofJob.gauge(jobFindings, float64(len(job.Findings)))
		for _, r := range job.Ranks {
			collectRank(ofJob.with(strconv.Itoa(r.Rank)), job.Name, r)
		}
	}
}

func collectRank(ofRank series, program string, r Rank) {
	ofRank.gauge(rankUp, oneIf(r.Report != nil))
	ofRank.with(program, r.Host, string(r.State)).gauge(rankInfo, 1)
	if r.HeartbeatAge >= 0 {
		ofRank.gauge(rankHeartbeatAge, r.HeartbeatAge.Seconds())
	}
	if r.Report == nil {
		return
	}
	ofRank.gauge(rankBehind, float64(r.Behind))
	for _, c := range r.Report.Counters {
		ofCalls := ofRank.with(c.Collective)
		ofCalls.histogram(callDuration, c)
		ofCalls.counter(callWait, c.Waited.Seconds())
		ofCalls.counter(callBytes, float64(c.Bytes))
		ofCalls.counter(callFailures, float64(c.Failed))
	}
	for _, l := range r.Report.Links {
		ofLink := ofRank.with(strconv.Itoa(l.Peer))
		ofLink.counter(linkSent, float64(l.Sent))
		ofLink.counter(linkReceived, float64(l.Received))
		ofLink.counter(linkRetransmits, float64(l.Retransmits))
		ofLink.gauge(linkRoundTrip, l.RoundTrip.Seconds())
		ofLink.gauge(linkTrouble, oneIf(l.Trouble != ""))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// series sends metrics that share the values of their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels []string
}

// with appends label values. They come from the ranks, and the Must functions below panic on invalid UTF-8.
func (s series) with(values ...string) series {
	s.labels = slices.Clip(s.labels)
	for _, value := range values {
		s.labels = append(s.labels, strings.ToValidUTF8(value, "?"))
	}
	return s
}

func (s series) gauge(desc *prometheus.Desc, value float64) {
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, s.labels...)
}

func (s series) counter(desc *prometheus.Desc, value float64) {
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, s.labels...)
}

// histogram gives every series the same bounds, a factor of 4 apart, so that series can be summed.
func (s series) histogram(desc *prometheus.Desc, c status.Counter) {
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
	s.out <- prometheus.MustNewConstHistogram(desc, callsBelow(status.LastBucket), c.Time.Seconds(), buckets, s.labels...)
}
