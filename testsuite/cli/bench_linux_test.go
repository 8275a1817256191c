package cli_test

import (
	"encoding/json"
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
		"collective": "allreduce", "ranks": 4.0, "memory": "slice", "average": "mean",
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
