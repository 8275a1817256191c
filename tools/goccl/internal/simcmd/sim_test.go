package simcmd

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func execute(t *testing.T, line string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := Command()
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(strings.Fields(line))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func decode(t *testing.T, line string) (r report) {
	t.Helper()
	out, err := execute(t, line+" --json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &r)
	}
	if err != nil || !r.Simulated {
		t.Fatalf("%s: %v in %s", line, err, out)
	}
	return r
}

func save(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestTablesSayThatTheyAreSimulatedAndMarkOneChoiceASize(t *testing.T) {
	t.Setenv("GOCCL_BUFFSIZE", "16KiB")
	out, err := execute(t, "alltoall --hosts 40 --ranks-per-host 2 -b 1K -e 4K")
	if err != nil {
		t.Fatal(err)
	}
	_, tables, _ := strings.Cut(out, "\n")
	if strings.Count(out, "# Simulated") != 3 || !strings.Contains(out, "ranks 80, hosts 40") || strings.Count(tables, "*") != 4 || !strings.Contains(out, "# -: Bruck does not fit GOCCL_BUFFSIZE") {
		t.Errorf("got\n%s", out)
	}
}

func TestSlowAlgorithmsSayHowToWaitForThem(t *testing.T) {
	for _, o := range decode(t, "reduce --hosts 512 -e 8").Sizes[0].Algorithms {
		if slow := o.Name == "TwoShot"; slow != strings.Contains(o.Skipped, "--slow") || slow != (o.Microseconds == nil) {
			t.Errorf("got %+v", o)
		}
	}
}

func TestFlagsSetTheLink(t *testing.T) {
	for line, want := range map[string]float64{
		"--gbps 1":                  0.125 * 1448 / 1538,
		"--gbps 1 --mtu 9000":       0.125 * 8948 / 9038,
		"--gbps 2 --efficiency 0.6": 0.15,
		"--efficiency 1 --topo " + save(t, `<system><cpu numaid="0"><nic><net name="a" speed="4000"/></nic></cpu></system>`): 0.5,
	} {
		row := decode(t, "--ranks-per-host 1 -b 64M -e 64M "+line).Sizes[0]
		for _, o := range row.Algorithms {
			if got := *o.BusBandwidth; o.Name == row.Chosen && (got > want || got < 0.99*want) {
				t.Errorf("%s: %s reaches %v GB/s, not %v", line, o.Name, got, want)
			}
		}
	}
	if got := *decode(t, "broadcast --ranks-per-host 1 -e 8 --latency 3ms").Sizes[0].Algorithms[0].Microseconds; got < 3000 || got > 3050 {
		t.Errorf("one hop of 3 ms takes %v us", got)
	}
}

func TestPlacement(t *testing.T) {
	table := save(t, `{"status": "completed", "version": "1.0", "server_count": "2", "server_list": [
		{"server_id": "a", "device": [{"device_id": "0", "rank_id": "0"}, {"device_id": "1", "rank_id": "2"}]},
		{"server_id": "b", "device": [{"device_id": "0", "rank_id": "1"}]}]}`)
	for line, want := range map[string][2]int{
		"": {16, 2}, "--hosts 3 --ranks-per-host 2": {6, 3}, "--ranks-per-host 1,2,4": {7, 3}, "--rank-table " + table: {3, 2},
	} {
		if r := decode(t, line+" -e 8"); [2]int{r.Ranks, r.Hosts} != want {
			t.Errorf("%s: %d ranks on %d hosts", line, r.Ranks, r.Hosts)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for line, want := range map[string]string{
		"barrier": "must be one of [all-reduce", "--hosts 0": "--hosts is 0", "--ranks-per-host 2,0": "--ranks-per-host has 0",
		"--hosts 3 --ranks-per-host 1,2": "lists 2", "--hosts 60000": "more ranks than", "--hosts 4000": "32000 ranks",
		"--gbps 0": "--gbps is 0", "--gbps NaN": "--gbps is NaN", "--latency 0": "--latency is 0s", "--mtu 40": "MTU is 40",
		"--efficiency 95": "efficiency is 95", "-b 2K -e 1K": "--minbytes (2K)", "-f 1": "--stepfactor is 1", "-b 9000G": "last size is 9000G",
		"--mtu 0": "--mtu is 0", "--efficiency 0": "--efficiency is 0", "--topo=": "--topo is empty", "--rank-table=": "--rank-table is empty",
		"-b 1024G --gbps 0.000001": "centuries",
		"--topo " + missing:        missing, "--rank-table " + missing: missing, "--rank-table x --hosts 2": "rank-table",
	} {
		if _, err := execute(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}
