package monitor

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/runtime/status"
)

func TestEveryMetricHasItsNameTypeAndLabels(t *testing.T) {
	report := &status.Report{
		Counters: []status.Counter{{
			Collective: "all-reduce", Failed: 1, Bytes: 96, Time: 3 * time.Second, Waited: time.Second,
			Latency: []status.Bucket{{Below: 128, Calls: 1}, {Below: 256, Calls: 2}, {Below: status.LastBucket, Calls: 4}},
		}},
		// A repeated link must not fail the scrape.
		Links: []status.Link{{Peer: 1, Sent: 10, Received: 20, Retransmits: 3, RoundTrip: time.Millisecond, Trouble: "slow"}, {Peer: 1}},
	}
	job := Job{ID: "j", Name: "a\"\n\xff", Findings: make([]Finding, 2), Ranks: []Rank{
		{Rank: 0, Host: "h", State: Computing, Behind: 5, HeartbeatAge: time.Second / 2, Report: report},
		{Rank: 1, State: Silent, HeartbeatAge: -1},
	}}
	response := httptest.NewRecorder()
	serveMetrics(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), []Job{job})
	text := response.Body.String()

	const rank, call, link = `job_id="j",rank="0"`, `collective="all-reduce",job_id="j",rank="0"`, `job_id="j",peer="1",rank="0"`
	for _, want := range []string{
		"findings gauge\n" + `goccl_findings{job_id="j"} 2`,
		"rank_up gauge\ngoccl_rank_up{" + rank + "} 1\n" + `goccl_rank_up{job_id="j",rank="1"} 0`,
		`rank_info{host="h",job_id="j",program="a\"\n?",rank="0",state="computing"} 1`,
		"rank_behind_calls gauge\ngoccl_rank_behind_calls{" + rank + "} 5\n#",
		"rank_heartbeat_age_seconds gauge\ngoccl_rank_heartbeat_age_seconds{" + rank + "} 0.5\n#",
		"call_duration_seconds histogram\ngoccl_call_duration_seconds_bucket{" + call + `,le="1.28e-07"} 1`,
		"call_duration_seconds_bucket{" + call + `,le="5.12e-07"} 3`,
		"call_duration_seconds_bucket{" + call + `,le="137.438953472"} 3`,
		"call_duration_seconds_bucket{" + call + `,le="+Inf"} 7`,
		"call_duration_seconds_sum{" + call + "} 3\ngoccl_call_duration_seconds_count{" + call + "} 7",
		"call_wait_seconds_total counter\ngoccl_call_wait_seconds_total{" + call + "} 1",
		"call_bytes_total counter\ngoccl_call_bytes_total{" + call + "} 96",
		"call_failures_total counter\ngoccl_call_failures_total{" + call + "} 1",
		"link_sent_bytes_total counter\ngoccl_link_sent_bytes_total{" + link + "} 10",
		"link_received_bytes_total counter\ngoccl_link_received_bytes_total{" + link + "} 20",
		"link_retransmits_total counter\ngoccl_link_retransmits_total{" + link + "} 3",
		"link_round_trip_seconds gauge\ngoccl_link_round_trip_seconds{" + link + "} 0.001",
		"link_trouble gauge\ngoccl_link_trouble{" + link + "} 1",
	} {
		if !strings.Contains(text, "goccl_"+want) {
			t.Errorf("goccl_%s\nis not in:\n%s", want, text)
		}
	}
}
