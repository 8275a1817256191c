package monitor_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/goccl/goccl/runtime/monitor"
)

// Print what is wrong with this user's jobs on this host.
func ExampleMonitor_Look() {
	var m monitor.Monitor
	jobs, err := m.Look(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, job := range jobs {
		fmt.Println(job.Name, "has", len(job.Ranks), "ranks")
		for _, finding := range job.Findings {
			fmt.Println(finding.Kind, finding.Ranks, finding.Text)
		}
	}
}

// Serve the jobs' metrics to Prometheus.
func ExampleMonitor_ServeHTTP() {
	http.Handle("/metrics", new(monitor.Monitor))
	log.Fatal(http.ListenAndServe("127.0.0.1:9464", nil))
}
