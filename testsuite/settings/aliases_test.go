//go:build linux

package settings

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// twoRanks places two ranks by goccl's own variables.
const twoRanks = "GOCCL_RANK=# GOCCL_SIZE=2 "

func TestAliasesOfOneLibrary(t *testing.T) {
	table := writeFile(t, "hccl.json", `{"status": "initializing"}`)
	env := twoRanks + "GOCCL_DEBUG=INFO GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=l NCCL_SHM_DISABLE=1 NCCL_HOSTID=h# NCCL_ALGO=NVLS HCCL_DETERMINISTIC=true RANK_TABLE_FILE=" + table
	all := startEach(t, 2, env, rankCommand(t, "GOCCL_ALIASES=GLOO", "NCCL_PROTO=Simple")...)
	wantOneJob(t, all)
	log := all[0].stderr.String()
	for text, want := range map[string]bool{
		"transport to rank 1: shared memory": true,
		"environment as GLOO_SOCKET_IFNAME":  true,
		"option as NCCL_PROTO":               true,
		"environment as NCCL_":               false,
		"HCCL_":                              false,
		"RANK_TABLE_FILE":                    false,
		"WARN":                               false,
	} {
		if strings.Contains(log, text) != want {
			t.Errorf("the log has %q: %t, want %t:\n%s", text, !want, want, log)
		}
	}
}

func TestHCCLBuffSizeIsNoAlias(t *testing.T) {
	start(t, "HCCL_BUFFSIZE=2000", procs.Goccl(t), "param", "GOCCL_BUFFSIZE").succeeds(t, "value=4MiB set_by=default")
}

func TestNCCLDebugFileIsLeftAlone(t *testing.T) {
	file := filepath.Join(t.TempDir(), "nccl.log")
	p := start(t, "GOCCL_TIMOUT=1 NCCL_DEBUG=INFO NCCL_DEBUG_FILE="+file, rankCommand(t)...)
	p.succeeds(t, "rank 0 of 1")
	p.warned(t, "GOCCL_TIMOUT")
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("looking for NCCL's file gave %v, want that it does not exist", err)
	}
}

func TestUnusableAliasesAreIgnored(t *testing.T) {
	const (
		oneServer  = `{"version": "1.0", "server_list": [{"server_id": "a", "device": [{"device_id": 0, "rank_id": 0}]}]}`
		twoServers = `{"version": "1.0", "server_list": [{"server_id": "a", "device": [{"device_id": 0, "rank_id": 0}]},
			{"server_id": "b", "device": [{"device_id": 0, "rank_id": 1}]}]}`
		oneHost = "GOCCL_LOCAL_RANK=# GOCCL_LOCAL_SIZE=2 "
	)
	table := func(text string) string { return "RANK_TABLE_FILE=" + writeFile(t, "hccl.json", text) }
	for name, c := range map[string]struct{ others, alias string }{
		"missing topology":       {twoRanks, "NCCL_TOPO_FILE=/no/such/file"},
		"missing table":          {twoRanks, "RANK_TABLE_FILE=/no/such/file"},
		"table of another size":  {twoRanks, table(oneServer)},
		"table of another kind":  {twoRanks, table(`{"version": "1.2", "prefill_device_list": []}`)},
		"table of other hosts":   {twoRanks + oneHost, table(twoServers)},
		"table of one, in a job": {"RANK_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=# ", table(oneServer)},
		"no such algorithm":      {twoRanks, "NCCL_ALGO=NVLS"},
		"no algorithm left":      {twoRanks + "GOCCL_DETERMINISTIC=1 ", "NCCL_ALGO=Ring"},
		"small pool":             {twoRanks, "NCCL_BUFFSIZE=4096"},
		"against compression":    {twoRanks + "GOCCL_COMPRESS_FLOAT32=bfloat16 ", "HCCL_DETERMINISTIC=true"},
		"against the algorithm":  {twoRanks + "GOCCL_ALGO=Ring ", "HCCL_DETERMINISTIC=true"},
	} {
		t.Run(name, func(t *testing.T) {
			all := startEach(t, 2, c.others+c.alias, rankCommand(t)...)
			wantOneJob(t, all)
			alias, _, _ := strings.Cut(c.alias, "=")
			all[0].warned(t, alias)
		})
	}
}

func TestOnlyTheUnusableAliasIsIgnored(t *testing.T) {
	p := start(t, "GOCCL_DETERMINISTIC=1 NCCL_ALGO=Ring NCCL_PROTO=Simple NCCL_BUFFSIZE=8388608", rankCommand(t)...)
	p.succeeds(t, "rank 0 of 1")
	p.warned(t, "ignoring NCCL_ALGO,")
	if log := p.stderr.String(); strings.Contains(log, "NCCL_PROTO") || strings.Contains(log, "NCCL_BUFFSIZE") {
		t.Errorf("other aliases were ignored too:\n%s", log)
	}
}

func TestUnusableInterfaceGivesWayToTheNextSource(t *testing.T) {
	t.Setenv("NCCL_SOCKET_IFNAME", "nosuch")
	t.Setenv("HCCL_SOCKET_IFNAME", "nosuch")
	t.Setenv("GLOO_SOCKET_IFNAME", "lo")
	id, err := ccl.NewUniqueID(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c, err := ccl.InitRank(t.Context(), 1, id, 0)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Close(); err != nil {
		t.Error(err)
	}
}

func TestRankIsNotLeftAloneByAnUnusableTable(t *testing.T) {
	for _, p := range startEach(t, 2, "RANK_ID=# RANK_TABLE_FILE=/no/such/file", rankCommand(t)...) {
		p.fails(t, "/no/such/file")
	}
}
