//go:build interop && linux

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/goccl/goccl/testsuite/internal/hosts"
)

func TestGocclRunOnTwoHosts(t *testing.T) {
	t.Parallel()
	h := hosts.Alike(t, 2, hosts.Spec{Family: hosts.IPv6})
	part := func(i int, address string) []string {
		return []string{goccl, "run", "-n", "2", "--nnodes", "2", "--node-rank", fmt.Sprint(i), "--rendezvous", address}
	}
	across := func(i int) []string { return append([]string{token}, part(i, h[0].Address(29600))...) }
	wantRanks(t, output(start(t, h[1], append(across(1), rank)...), start(t, h[0], append(across(0), rank)...)), 0, 0, 1, 1)
	wantBench(t, output(start(t, h[0], bench(across(0)...)...), start(t, h[1], bench(across(1)...)...)), 4)

	// On loopback, parts need no token.
	const loopback = "127.0.0.1:29600"
	wantRanks(t, output(start(t, h[1], append(part(0, loopback), rank)...), start(t, h[1], append(part(1, loopback), rank)...)), 1, 1, 1, 1)
}

// No Kubernetes runs here: hosts get the variables that its pods would.
func TestPodVariablesOnTwoHosts(t *testing.T) {
	t.Parallel()
	for name, words := range map[string]func(i int) []string{
		"Indexed Job": func(i int) []string {
			return []string{token, fmt.Sprint("JOB_COMPLETION_INDEX=", i), "GOCCL_SIZE=2", "GOCCL_COMM_ID=host0:29600", rank}
		},
		"PyTorchJob": func(i int) []string {
			return []string{token, fmt.Sprint("RANK=", i), "WORLD_SIZE=2", "PET_NPROC_PER_NODE=1", "MASTER_ADDR=host0", "MASTER_PORT=23456", rank}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosts.Alike(t, 2, hosts.Spec{})
			wantRanks(t, output(start(t, h[1], words(1)...), start(t, h[0], words(0)...)), 0, 1)
		})
	}
}

func TestRankTableOnTwoHosts(t *testing.T) {
	t.Parallel()
	h := hosts.Alike(t, 2, hosts.Spec{})
	file := filepath.Join(t.TempDir(), "hccl.json")
	table := fmt.Sprintf(`{"status": "completed", "version": "1.0", "server_count": "2", "server_list": [
		{"server_id": "a", "host_ip": "%s", "device": [{"device_id": "0", "rank_id": "2"}]},
		{"server_id": "b", "host_ip": "%s", "device": [{"device_id": "0", "rank_id": "0"}, {"device_id": "1", "rank_id": "1"}]}]}`,
		h[0].Addr(), h[1].Addr())
	if err := os.WriteFile(file, []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	placement := []int{1, 1, 0}
	run := func(words ...string) string {
		var ranks []*process
		for r, host := range placement {
			ranks = append(ranks, start(t, h[host], append([]string{token, "RANK_TABLE_FILE=" + file, fmt.Sprint("RANK_ID=", r)}, words...)...))
		}
		return output(ranks...)
	}
	wantRanks(t, run(rank), placement...)
	wantBench(t, run(bench()...), 3)
}
