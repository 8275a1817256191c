package topo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

const superPods = `{
  "status": "completed", "version": "1.2", "größe": [[1, {}], null, true],
  "server_list": [
    {"server_id": "b", "host_ip": "2001:db8::2", "device": [
      {"device_id": "5", "device_ip": "198.51.100.1", "rank_id": "2", "host_port": "16000", "super_device_id": "9"},
      {"device_id": "4", "device_ip": "", "rank_id": "1"}]},
    {"server_id": "192.0.2.1", "host_nic_ip": "reserve", "device": [{"device_id": "7", "rank_id": "0"}]},
    {"server_id": "127.0.0.1", "host_ip": "0.0.0.0", "device": [{"device_id": "0", "device_ip": "198.51.100.2", "rank_id": "3"}]}
  ],
  "super_pod_list": [{"super_pod_id": "0", "server_list": [{"server_id": "b"}, {"server_id": "192.0.2.1"}]}]
}
`

const rankList = `{"version": "2.0", "rank_count": 2, "rank_list": [
  {"rank_id": 1, "device_id": 3, "level_list": [{"net_layer": 0, "net_instance_id": "a"}]},
  {"rank_id": 0, "device_id": 3, "level_list": [{"net_layer": 0, "net_instance_id": "b"}]}]}
`

var superPodRanks = []Rank{
	{"192.0.2.1", "192.0.2.1", 0, 7, "0"},
	{"b", "2001:db8::2", 0, 4, "0"},
	{"b", "2001:db8::2", 16000, 5, "0"},
	{"127.0.0.1", "", 0, 0, ""},
}

// servers returns a table of version 1.0 whose servers start on line 2.
func servers(lines ...string) string {
	return "{\"version\": \"1.0\", \"server_list\": [\n" + strings.Join(lines, ",\n") + "]}"
}

func instances(lines ...string) string {
	return "{\"group_list\": [{\"instance_list\": [\n" + strings.Join(lines, ",\n") + "]}]}"
}

func serverWith(id string, device, rank any) string {
	return fmt.Sprintf(`{"server_id": %q, "device": [{"device_id": %v, "rank_id": %v}]}`, id, device, rank)
}

var goodTables = map[string][]Rank{
	superPods:                                superPodRanks,
	rankList:                                 {{Server: "b", Device: 3}, {Server: "a", Device: 3}},
	servers(serverWith("127.0.0.1", 3, 0.0)): {{Server: "127.0.0.1", Address: "127.0.0.1", Device: 3}},
	instances(
		`{"server_id": "a", "rank_id": "1", "devices": [{"device_id": "0"}]}`,
		`{"server_id": "a", "rank_id": "0", "devices": [{"device_id": "1"}]}`,
	): {{Server: "a", Device: 1}, {Server: "a"}},
	instances(
		`{"pod_name": "y", "server_id": "b", "devices": [{"device_id": "3"}, {"device_id": "2"}]}`,
		`{"pod_name": "x", "server_id": "a", "devices": [{"device_id": "3"}]}`,
	): {{Server: "b", Device: 3}, {Server: "b", Device: 2}, {Server: "a", Device: 3}},
}

func TestReadRankTable(t *testing.T) {
	for text, want := range goodTables {
		files := asSaved(text)
		files["bare numbers"] = regexp.MustCompile(`"(\d+(\.\d)?)"`).ReplaceAllString(text, "$1")
		for name, saved := range files {
			table, err := ReadRankTable(t.Context(), save(t, saved))
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
			same(t, name, table, &RankTable{want})
		}
	}
}

var badTables = map[string]string{
	"":                                    ":1: the file is empty",
	"{\n\"a\": [\n\n":                     ":2: the file ends too soon",
	"{\n\"a\": \"b":                       ":2: the file ends too soon",
	"{\n\"a\": 1,\n}":                     ":3: not JSON: invalid character '}'",
	"{\n\"a\": \"b\n\"}":                  `:2: not JSON: invalid character '\n'`,
	"{}\n{}":                              ":2: not JSON: invalid character '{' after top-level value",
	"[{}]":                                ":1: not a JSON object",
	"{\n\"a\":" + strings.Repeat("[", 64): ":2: nested deeper than the limit of 64 levels",
	`{"a":` + strings.Repeat("[", 63) + strings.Repeat("]", 63) + "}": ":1: not a rank table",
	`{"status": "failed"}`:                                              `:1: status is "failed"; want "completed" or "initializing"`,
	"{\n\"version\": \"3.0\", \"rank_list\": []}":                       `:2: version is "3.0"; want 1.0, 1.2, 2.0, or none`,
	`{"version": "2.0", "server_list": []}`:                             ":1: rank_list is missing",
	`{"version": "2.0", "rank_list": [{"rank_id": 0, "device_id": 0}]}`: ":1: level_list has no entry with net_layer 0",
	strings.Replace(rankList, `"rank_count": 2`, `"rank_count": 3`, 1):  `:1: rank_count is "3"; want 2, the length of rank_list`,
	`{"version": "1.2", "prefill_device_list": []}`:                     ":1: this table has prefill_device_list",
	servers():                                                                                      ":1: the table lists no device",
	servers(serverWith("", 0, 0)):                                                                  ":2: server_id is missing",
	servers(serverWith("a", 0, "null")):                                                            ":2: rank_id is missing",
	servers(serverWith("a", -1, 0)):                                                                `:2: device_id is "-1"; want a whole number`,
	servers(serverWith("a", 0, 0.5)):                                                               `:2: rank_id is "0.5"; want a whole number`,
	servers(serverWith("a", 0, "[0]")):                                                             `:2: rank_id is "[...]"`,
	servers(serverWith("a", 0, "0,\n\"rank_id\":1")):                                               ":3: rank_id is given twice, on lines 2 and 3",
	servers(serverWith("a", 0, `0, "host_port": 65536`)):                                           `:2: host_port is "65536"`,
	servers(serverWith(strings.Repeat("a", 65), 0, 0)):                                             `:2: server_id is "aaa`,
	servers(serverWith("a", 0, 0), serverWith("b", 0, 2)):                                          ":3: rank 2 is out of range: the table has 2 devices, and none has rank 1",
	servers(serverWith("a", 0, 0), serverWith("b", 1, 0)):                                          `:3: rank 0 is claimed twice: by device 0 of server "a" on line 2, and by device 1 of server "b" on line 3`,
	servers(serverWith("a", 0, 0), serverWith("a", 1, 1)):                                          `:3: server_id "a" is claimed twice: by server_list[0] on line 2, and by server_list[1] on line 3`,
	strings.Replace(superPods, `"4"`, `"5"`, 1):                                                    `:6: device 5 of server "b" is claimed twice: by rank 2 on line 5, and by rank 1 on line 6`,
	strings.Replace(superPods, `"b"}`, `"c"}`, 1):                                                  `:10: server_id is "c"; want one from the table's server_list`,
	strings.Replace(superPods, `"192.0.2.1"}`, `"b"}`, 1):                                          `:10: server "b" is claimed twice: by super pod "0"`,
	strings.Replace(superPods, `"größe"`, `"server_count": "2", "x"`, 1):                           `:2: server_count is "2"; want 3, the length of server_list`,
	instances(`{"server_id": "a", "rank_id": 0, "devices": [{"device_id": 0}, {"device_id": 1}]}`): ":2: rank 0 is claimed twice",
}

func TestBadRankTables(t *testing.T) {
	for text, want := range badTables {
		for _, saved := range asSaved(text) {
			_, err := ReadRankTable(t.Context(), saveOld(t, saved))
			refused(t, err, "file"+want)
		}
	}
}

// TestRankTableIsAwaited runs on a fake clock, and stamps each write with it.
func TestRankTableIsAwaited(t *testing.T) {
	const initializing, gone = `{"status": "initializing"}`, "gone"
	type state struct {
		text  string
		lasts time.Duration
	}
	half, mixed := superPods[:100], superPods[:100]+"\n}}"
	for name, c := range map[string]struct {
		states []state
		want   string // in the error
	}{
		"completed":               {[]state{{initializing, time.Minute}, {superPods, 0}}, ""},
		"rewritten slowly":        {[]state{{initializing, time.Second}, {gone, time.Minute}, {"", time.Minute}, {half, time.Minute}, {superPods, 0}}, ""},
		"first seen half written": {[]state{{"", writeTime / 2}, {half, writeTime / 2}, {mixed, writeTime / 2}, {superPods, 0}}, ""},
		"left half written":       {[]state{{half, 0}}, "file:3: the file ends too soon"},
		"completed wrongly":       {[]state{{initializing, time.Second}, {mixed, 0}}, "not JSON"},
		"never completed":         {[]state{{initializing, 0}}, `(its status is "initializing"): context deadline exceeded`},
		"writer gave up":          {[]state{{initializing, time.Second}, {half, 0}}, "(line 3: the file ends too soon): context deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				file, m := save(t, ""), newMachine(t)
				ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
				defer cancel()
				var table *RankTable
				done := make(chan error)
				for i, s := range c.states {
					synctest.Wait()
					m.must(os.WriteFile(file, []byte(s.text), 0o600))
					m.must(os.Chtimes(file, time.Time{}, time.Now()))
					if s.text == gone {
						m.must(os.Remove(file))
					}
					if i == 0 {
						go func() {
							var err error
							table, err = ReadRankTable(ctx, file)
							done <- err
						}()
					}
					time.Sleep(s.lasts)
				}
				switch err := <-done; {
				case c.want == "":
					m.must(err)
					same(t, "ranks", table.Ranks, superPodRanks)
				case err == nil || !strings.Contains(err.Error(), c.want):
					t.Errorf("got %v, want %q", err, c.want)
				case errors.Is(err, context.DeadlineExceeded) != (ctx.Err() != nil):
					t.Errorf("got %v, while the context has %v", err, ctx.Err())
				}
			})
		})
	}
}

// FuzzRankTable checks that any file gives an error, or a device of its own to each rank.
func FuzzRankTable(f *testing.F) {
	for text := range goodTables {
		f.Add(text)
	}
	for text := range badTables {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		table, err := parseRankTable(text)
		if err != nil {
			return
		}
		devices := map[Rank]bool{}
		for _, rank := range table.Ranks {
			if rank.Server != "" && rank.Device >= 0 {
				devices[Rank{Server: rank.Server, Device: rank.Device}] = true
			}
		}
		if len(devices) == 0 || len(devices) != len(table.Ranks) {
			t.Fatalf("%d devices for %v", len(devices), table.Ranks)
		}
	})
}

// TestEveryPartlyWrittenTableIsAwaited holds the wait to any point at which a writer may be caught.
func TestEveryPartlyWrittenTableIsAwaited(t *testing.T) {
	for name, saved := range asSaved(strings.TrimSpace(superPods)) {
		file := saveOld(t, saved)
		for n := len(saved) - 1; n >= 0; n-- {
			if err := os.Truncate(file, int64(n)); err != nil {
				t.Fatal(err)
			}
			if _, err := readRankTable(file); !beingWritten(file, err, false) {
				t.Fatalf("%s, cut after %d bytes: %v", name, n, err)
			}
		}
	}
}

func TestRankTableRefusesANilContext(t *testing.T) {
	file := filepath.Join(t.TempDir(), "table.json")
	if err := os.WriteFile(file, []byte(`{"status": "initializing"}`), 0o666); err != nil {
		t.Fatal(err)
	}
	var none context.Context
	if _, err := ReadRankTable(none, file); !errors.Is(err, errcode.InvalidArgument) {
		t.Errorf("got %v", err)
	}
}
