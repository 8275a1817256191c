package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// The names of the fields are promised, so they are spelled out here.
func TestBenchJSON(t *testing.T) {
	t.Parallel()
	j := start(t, "bench", "allreduce", "-n", "4", "-b", "4K", "-e", "4K", "-d", "int64", "-o", "min", "--iters", "3", "--json")
	type object = map[string]any
	var got object
	dec := json.NewDecoder(j.stdout)
	if err := dec.Decode(&got); err != nil || dec.More() {
		t.Fatalf("the output is not one JSON value: %v", err)
	}
	j.wait(0, "")

	var busBW float64
	timing := func(name string) object {
		time := got["results"].([]any)[0].(object)[name].(object)["time_us"].(float64)
		algBW := 4096 / time / 1e3
		busBW += algBW * 1.5
		return object{"time_us": time, "algbw_gb_per_s": algBW, "busbw_gb_per_s": algBW * 1.5, "wrong": 0.0}
	}
	want := object{
		"collective": "all-reduce", "ranks": 4.0, "memory": "slice", "average": "mean",
		"iters": 3.0, "warmup_iters": 5.0, "agg_iters": 1.0, "checked": true, "wrong": 0.0,
		"results": []any{object{
			"size_bytes": 4096.0, "count": 512.0, "type": "int64", "op": "min", "root": -1.0,
			"out_of_place": timing("out_of_place"), "in_place": timing("in_place"),
		}},
	}
	want["avg_busbw_gb_per_s"] = busBW / 2
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// The conventions are those of nccl-tests, here for 1000 bytes of float32 on 3 ranks.
func TestBenchConventions(t *testing.T) {
	t.Parallel()
	type row struct {
		Size   int `json:"size_bytes"`
		Count  int
		Op     string
		Root   int
		Factor float64
	}
	for name, want := range map[string]row{
		"allreduce":      {1000, 250, "max", -1, 4. / 3},
		"broadcast":      {1000, 250, "none", 1, 1},
		"reduce":         {1000, 250, "max", 1, 1},
		"sendrecv":       {1000, 250, "none", -1, 1},
		"allgather":      {960, 80, "none", -1, 2. / 3},
		"reducescatter":  {960, 80, "max", -1, 2. / 3},
		"gather":         {960, 80, "none", 1, 2. / 3},
		"scatter":        {960, 80, "none", 1, 2. / 3},
		"alltoall":       {960, 80, "none", -1, 2. / 3},
		"allgatherv":     {1000, 250, "none", -1, 2. / 3},
		"reducescatterv": {1000, 250, "max", -1, 2. / 3},
		"gatherv":        {1000, 250, "none", 1, 2. / 3},
		"exclusivescan":  {1000, 250, "max", -1, 1},
		"alltoallv":      {1000, 250, "none", -1, 2. / 3},
	} {
		j := start(t, "bench", name, "-n", "3", "-b", "1000", "-e", "1000", "-o", "max", "-r", "1", "--iters", "2", "--json")
		var report struct {
			Collective string
			Results    []struct {
				row
				InPlace map[string]float64 `json:"in_place"`
			}
		}
		if err := json.NewDecoder(j.stdout).Decode(&report); err != nil || strings.ReplaceAll(report.Collective, "-", "") != name || len(report.Results) != 1 {
			t.Fatalf("%s: got %+v and error %v", name, report, err)
		}
		j.wait(0, "")
		got := report.Results[0]
		got.Factor = got.InPlace["busbw_gb_per_s"] * got.InPlace["time_us"] * 1e3 / float64(got.Size)
		if diff := cmp.Diff(want, got.row, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
